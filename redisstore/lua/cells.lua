-- The sliding window. The state is an array of the stored fields: the start of
-- the newest cell charged, the total, and from NEWEST on each cell's count by age.
local cells = {}
local SEEN, START, TOTAL, NEWEST = 2, 3, 4, 5

local layouts = {}
local function layout(l)
  layouts[l.cells] = layouts[l.cells] or '<B' .. string.rep('d', l.cells + 4)
  return layouts[l.cells]
end

function cells.size(l) return 1 + 8 * (l.cells + 4) end

function cells.decode(value, l)
  local s = {unpack_from(layout(l), value or string.rep('\0', cells.size(l)))}
  s.seen = s[SEEN]
  return s
end

function cells.encode(s, l) return pack(layout(l), MAGIC, s.seen, unpack(s, START, NEWEST + l.cells)) end

-- Returns when the cell of an age stops counting.
local function ends(s, l, age) return s[START] + l.per + (1 - age) * (l.per / l.cells) end

-- Returns when at most level units will still count.
local function falls_to(s, l, level)
  if s[TOTAL] <= level then return 0 end
  for age = 0, l.cells do
    level = level - s[NEWEST + age]
    if level < 0 then return ends(s, l, age) end
  end
end

local function cell_start(l, t) return t - t % (l.per / l.cells) end

function cells.used(s, l, now)
  local used = s[TOTAL]
  for age = l.cells, 0, -1 do
    if now < ends(s, l, age) then break end
    used = used - s[NEWEST + age]
  end
  return now < s[START] and max(used, l.count) or used
end

function cells.rests_at(s, l) return falls_to(s, l, 0) end

function cells.turn(s, l, now, cost) return max(now, s[START], falls_to(s, l, l.count - cost)) end

function cells.charge(s, l, _, at, cost)
  local start = cell_start(l, at)
  if start > s[START] then
    local passed, total = (start - s[START]) / (l.per / l.cells), 0
    for age = l.cells, 0, -1 do
      local count = age >= passed and s[NEWEST + age - passed] or 0
      s[NEWEST + age], total = count, total + count
    end
    s[START], s[TOTAL] = start, total
  end
  s[NEWEST], s[TOTAL] = s[NEWEST] + cost, s[TOTAL] + cost
  return max(at, s[START]), 0
end

-- Drops a newest cell that nobody waits for any more. The cell that comes back
-- into view is forgotten, so it counts as the most it can have held.
local function step_back(s, l)
  local forgotten = max(l.count - s[TOTAL], 0)
  table.remove(s, NEWEST)
  s[NEWEST + l.cells], s[TOTAL], s[START] = forgotten, s[TOTAL] + forgotten, s[START] - l.per / l.cells
end

function cells.refund(s, l, now, receipt, amount)
  local at = receipt or max(now, s[START])
  local age = (s[START] - cell_start(l, at)) / (l.per / l.cells)
  if now >= at + l.per or age > l.cells then return false end
  for i = NEWEST + max(age, 0), NEWEST + l.cells do
    local back = min(amount, s[i])
    s[i], s[TOTAL], amount = s[i] - back, s[TOTAL] - back, amount - back
  end
  while s[NEWEST] == 0 and now < s[START] do step_back(s, l) end
  return true
end

function cells.prior(s) return s[START], s[TOTAL], 0 end

function cells.restore(s, op, now, start, total)
  if s[START] ~= cell_start(op, op.receipt) or now >= s[START] or s[TOTAL] ~= op.cost or start + op.per >= s[START] then
    return false
  end
  cells.reset(s, op)
  s[START], s[TOTAL], s[NEWEST] = start, total, total
  return true
end

function cells.rebase(s, l, from, to) s[START] = s[START] - (cell_start(l, from) - cell_start(l, to)) end

function cells.reset(s, l)
  for i = START, NEWEST + l.cells do s[i] = 0 end
end

return cells
