-- The sliding window. The state is the start of the newest cell charged, the total,
-- and each cell's count. Most calls need only the newest, so the older ones stay packed.

-- Returns when at most level units will still count.
local function falls_to(l, level, start, total, newest, older)
  if total <= level then return 0 end
  for age = 0, l.cells do
    level = level - (age == 0 and newest or unpack_from('<d', older, 8 * age - 7))
    if level < 0 then return start + l.per + (1 - age) * (l.per / l.cells) end
  end
end

local function turn(l, now, cost, start, total, newest, older)
  if total + cost <= l.count and start <= now then return now end
  return math.max(now, start, falls_to(l, l.count - cost, start, total, newest, older))
end

local function charge(l, _, at, cost, start, total, newest, older)
  local width = l.per / l.cells
  if at >= start + width then
    local passed = (at - at % width - start) / width
    if passed > l.cells then
      total, older = 0, string.sub(l.blank, -#older)
    else
      local kept = 8 * (l.cells - passed)
      for offset = kept + 1, #older, 8 do total = total - unpack_from('<d', older, offset) end
      older = (passed > 1 and string.sub(l.blank, 8 - 8 * passed) or '') .. pack('<d', newest) .. string.sub(older, 1, kept)
    end
    start, newest = at - at % width, 0
  end
  return newest == 0 and start + l.per + width, start, total + cost, newest + cost, older
end

if not a then return turn, charge end
local cells, max, min = a, math.max, math.min

function cells.decode(value, l)
  local magic, seen, start, total, newest, older = unpack_from(l.layout, value)
  return magic == MAGIC and {seen = seen, start = start, total = total, newest = newest, older = older}
end

function cells.encode(s, l) return pack(l.layout, MAGIC, s.seen, s.start, s.total, s.newest, s.older) end

local function count_at(s, age) return age == 0 and s.newest or unpack_from('<d', s.older, 8 * age - 7) end

local function cell_start(l, t) return t - t % (l.per / l.cells) end

function cells.rests_at(s, l) return falls_to(l, 0, s.start, s.total, s.newest, s.older) end

function cells.turn(s, l, now, cost) return turn(l, now, cost, s.start, s.total, s.newest, s.older) end

function cells.charge(s, l, now, at, cost)
  local _
  _, s.start, s.total, s.newest, s.older = charge(l, now, at, cost, s.start, s.total, s.newest, s.older)
  return at > s.start and at or s.start, 0
end

function cells.rebase(s, l, from, to) s.start = s.start - (cell_start(l, from) - cell_start(l, to)) end

function cells.used(s, l, now)
  local used = s.total
  for age = l.cells, 0, -1 do
    if used == 0 or now < s.start + l.per + (1 - age) * (l.per / l.cells) then break end
    used = used - count_at(s, age)
  end
  return now < s.start and max(used, l.count) or used
end

-- Takes up to amount off the cell of an age, and returns how much.
local function take_off(s, age, amount)
  local count = count_at(s, age)
  local back = min(amount, count)
  if age == 0 then
    s.newest = count - back
  elseif back > 0 then
    s.older = string.sub(s.older, 1, 8 * (age - 1)) .. pack('<d', count - back) .. string.sub(s.older, 8 * age + 1)
  end
  s.total = s.total - back
  return back
end

-- Drops a newest cell that nobody waits for any more. The cell that comes back
-- into view is forgotten, so it counts as the most it can have held.
local function step_back(s, l)
  local forgotten = max(l.count - s.total, 0)
  s.newest, s.older = count_at(s, 1), string.sub(s.older, 9) .. pack('<d', forgotten)
  s.total, s.start = s.total + forgotten, s.start - l.per / l.cells
end

function cells.refund(s, l, now, receipt, amount)
  local at = receipt or max(now, s.start)
  local charged = (s.start - cell_start(l, at)) / (l.per / l.cells)
  if now >= at + l.per or charged > l.cells then return false end
  for age = max(charged, 0), l.cells do
    amount = amount - take_off(s, age, amount)
    if amount == 0 then break end
  end
  while s.newest == 0 and now < s.start do step_back(s, l) end
  return true
end

function cells.prior(s) return s.start, s.total, 0 end

function cells.restore(s, op, now, start, total)
  if s.start ~= cell_start(op, op.receipt) or now >= s.start or s.total ~= op.cost or start + op.per >= s.start then
    return false
  end
  cells.reset(s, op)
  s.start, s.total, s.newest = start, total, total
  return true
end

function cells.reset(s, l) s.start, s.total, s.newest, s.older = 0, 0, 0, string.rep('\0', 8 * l.cells) end

return cells
