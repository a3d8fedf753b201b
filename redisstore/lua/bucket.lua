-- Token and leaky buckets. The state is the moment at which the bucket will be
-- full again, full - slack/count, and the count that it has refilled at.

-- Returns when cost will fit in the burst. The limit keeps how long before the bucket is full that is.
local function has_room(l, cost, full, slack)
  if l.ahead_for ~= cost then
    local ahead, rest = mul_add_div(cost < l.capacity and l.capacity - cost or 0, l.per, l.count - 1, l.count)
    l.ahead_for, l.ahead, l.ahead_slack = cost, ahead, l.count - 1 - rest
  end
  return slack < l.ahead_slack and full - l.ahead + 1 or full - l.ahead
end

local function turn(l, now, cost, full, slack)
  if full > now and (l.algorithm ~= LEAKY_BUCKET or cost == 0) then full = has_room(l, cost, full, slack) end
  return full > now and full or now
end

local function charge(l, now, at, cost, full, slack)
  local count = l.count
  local tick, rest = mul_add_div(cost, l.per, count - 1, count)
  if full < at or full <= now then full, slack = at, 0 end
  full, slack = full + tick, slack + (count - 1 - rest)
  if slack >= count then full, slack = full - 1, slack - count end
  return full, full, slack, count
end

if not a then return turn, charge end
local bucket = a

function bucket.decode(value, l)
  local magic, seen, full, slack, count = unpack_from(l.layout, value)
  return magic == MAGIC and {seen = seen, full = full, slack = slack, count = count}
end

function bucket.encode(s, l) return pack(l.layout, MAGIC, s.seen, s.full, s.slack, s.count) end

function bucket.rests_at(s) return s.full end

function bucket.has_room(s, l, cost) return has_room(l, cost, s.full, s.slack) end

function bucket.turn(s, l, now, cost) return turn(l, now, cost, s.full, s.slack) end

function bucket.charge(s, l, now, at, cost)
  local _
  _, s.full, s.slack, s.count = charge(l, now, at, cost, s.full, s.slack)
  return s.full, s.slack
end

-- Divides what the bucket lacks, in units times the period, by divisor, rounding up.
local function debt(s, now, divisor)
  return mul_add_div(s.full - now - 1, s.count, s.count - s.slack + divisor - 1, divisor)
end

function bucket.retune(s, l, now)
  if l.count == 0 then return false end
  if s.full <= now then
    s.full, s.slack, s.count = 0, 0, 0
    return false
  end
  local horizon, tick, remainder = 50 * 365 * 86400e6, debt(s, now, l.count)
  s.full, s.slack, s.count = now + tick, l.count - 1 - remainder, l.count
  if tick > horizon then s.full, s.slack = now + horizon, 0 end
  return true
end

function bucket.rebase(s, _, from, to) s.full = s.full - (from - to) end

function bucket.used(s, l, now)
  return s.full > now and debt(s, now, l.per) or 0
end

function bucket.refund(s, l, now, receipt, amount)
  local outstanding = (receipt or s.full) - now
  if outstanding <= 0 or s.full <= now then return false end
  local tick, rest = mul_add_div(amount, l.per, l.count - 1, l.count)
  local slack = l.count - 1 - rest
  if tick > outstanding then tick, slack = outstanding, 0 end
  s.full, s.slack = s.full - tick, s.slack - slack
  if s.slack < 0 then s.full, s.slack = s.full + 1, s.slack + l.count end
  return true
end

function bucket.is_latest(s, receipt, slack) return s.full == receipt and s.slack == slack end

function bucket.prior(s) return s.full, s.slack, 0 end

function bucket.restore(s, op, now, full, slack)
  if s.full <= now or not bucket.is_latest(s, op.receipt, op.slack) then return false end
  s.full, s.slack = full, slack
  return true
end

function bucket.reset(s) s.full, s.slack, s.count = 0, 0, 0 end

return bucket
