-- The fixed window. The state is the latest window charged.

-- Returns the bounds of the window that holds t. A calendar's edges come from
-- the client; beyond them, windows of the plain period carry on.
local function window(l, t)
  local edge = 0
  for offset = 1, #l.edges, 8 do
    local following = unpack_from('<d', l.edges, offset)
    if t < following and offset > 1 then return edge, following end
    edge = following
    if t < edge then break end
  end
  local start = t - (t - edge) % l.per
  return start, start + l.per
end

local function turn(l, now, cost, start, stop, taken)
  local at = taken + cost > l.count and stop or start
  return at > now and at or now
end

local function charge(l, _, at, cost, start, stop, taken)
  if at >= stop then
    start, stop = window(l, at)
    taken = 0
  end
  return taken == 0 and stop, start, stop, taken + cost
end

if not a then return turn, charge end
local fixed, max = a, math.max

function fixed.decode(value, l)
  local magic, seen, start, stop, taken = unpack_from(l.layout, value)
  return magic == MAGIC and {seen = seen, start = start, stop = stop, taken = taken}
end

function fixed.encode(s, l) return pack(l.layout, MAGIC, s.seen, s.start, s.stop, s.taken) end

function fixed.rests_at(s) return s.taken > 0 and s.stop or 0 end

function fixed.turn(s, l, now, cost) return turn(l, now, cost, s.start, s.stop, s.taken) end

function fixed.charge(s, l, now, at, cost)
  local _
  _, s.start, s.stop, s.taken = charge(l, now, at, cost, s.start, s.stop, s.taken)
  return s.start, 0
end

function fixed.rebase(s, l, from, to)
  if from < s.stop then
    s.start, s.stop = window(l, to + max(s.start - from, 0))
  else
    s.start, s.stop, s.taken = 0, 0, 0
  end
end

function fixed.used(s, l, now)
  if now >= s.stop then return 0 end
  return now < s.start and max(s.taken, l.count) or s.taken
end

function fixed.refund(s, l, now, receipt, amount)
  if now >= s.stop or s.taken == 0 or (receipt or s.start) ~= s.start then return false end
  s.taken = max(s.taken - amount, 0)
  if s.taken == 0 and now < s.start then
    -- Nobody waits for this window any more. The one before is forgotten, so it counts as full.
    s.start, s.stop = window(l, s.start - 1)
    s.taken = l.count
  end
  return true
end

function fixed.prior(s) return s.start, s.stop, s.taken end

function fixed.restore(s, op, now, start, stop, taken)
  if s.start ~= op.receipt or now >= s.start or s.taken ~= op.cost or start >= s.start then return false end
  s.start, s.stop, s.taken = start, stop, taken
  return true
end

function fixed.reset(s) s.start, s.stop, s.taken = 0, 0, 0 end

return fixed
