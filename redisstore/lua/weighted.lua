-- The weighted window. The state is the counts of the latest window charged and of the one before.

-- Returns the state as it will be at t.
local function as_at(l, t, start, current, previous)
  if t < start + l.per then return start, current, previous end
  if t < start + 2 * l.per then return start + l.per, 0, current end
  return t - t % l.per, 0, 0
end

local function turn(l, now, cost, start, current, previous)
  if current + cost > l.count then start, current, previous = as_at(l, start + l.per, start, current, previous) end
  local room = l.count - current - cost
  if previous > room then start = start + l.per - mul_add_div(room, l.per, 0, previous) end
  return start > now and start or now
end

local function charge(l, _, at, cost, start, current, previous)
  start, current, previous = as_at(l, at, start, current, previous)
  return current == 0 and start + 2 * l.per, start, current + cost, previous
end

if not a then return turn, charge end
local weighted, max = a, math.max

function weighted.decode(value, l)
  local magic, seen, start, current, previous = unpack_from(l.layout, value)
  return magic == MAGIC and {seen = seen, start = start, current = current, previous = previous}
end

function weighted.encode(s, l) return pack(l.layout, MAGIC, s.seen, s.start, s.current, s.previous) end

function weighted.rests_at(s, l)
  if s.current > 0 then return s.start + 2 * l.per end
  return s.previous > 0 and s.start + l.per or 0
end

function weighted.turn(s, l, now, cost) return turn(l, now, cost, s.start, s.current, s.previous) end

function weighted.charge(s, l, now, at, cost)
  local _
  _, s.start, s.current, s.previous = charge(l, now, at, cost, s.start, s.current, s.previous)
  return s.start, 0
end

function weighted.rebase(s, l, from, to)
  s.start, s.current, s.previous = as_at(l, from, s.start, s.current, s.previous)
  s.start = s.start - ((from - from % l.per) - (to - to % l.per))
end

function weighted.used(s, l, now)
  if now < s.start then return max(s.current, l.count) end
  local start, current, previous = as_at(l, now, s.start, s.current, s.previous)
  return current + mul_add_div(previous, start + l.per - now, l.per - 1, l.per)
end

function weighted.refund(s, l, now, receipt, amount)
  local window = receipt or s.start
  if now >= window + l.per or s.current + s.previous == 0 then
    return false
  elseif window == s.start then
    s.current = max(s.current - amount, 0)
  elseif window == s.start - l.per then
    s.previous = max(s.previous - amount, 0)
  else
    return false
  end
  while s.current == 0 and now < s.start do
    -- Nobody waits for this window any more. What is forgotten counts as full.
    s.start, s.current, s.previous = s.start - l.per, s.previous, l.count
  end
  return true
end

function weighted.prior(s) return s.start, s.current, s.previous end

function weighted.restore(s, op, now, start, current, previous)
  if s.start ~= op.receipt or now >= s.start or s.current ~= op.cost or start + 2 * op.per > s.start then return false end
  s.start, s.current, s.previous = start, current, previous
  return true
end

function weighted.reset(s) s.start, s.current, s.previous = 0, 0, 0 end

return weighted
