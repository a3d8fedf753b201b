-- Token and leaky buckets. The state is the moment at which the bucket will be
-- full again, full - slack/count, and the count that it has refilled at.
local bucket = {}

function bucket.size() return BUCKET_SIZE end

function bucket.decode(value)
  if not value then return {seen = 0, full = 0, slack = 0, count = 0} end
  local _, seen, full, slack, count = unpack_from(BUCKET, value)
  return {seen = seen, full = full, slack = slack, count = count}
end

function bucket.encode(s) return pack(BUCKET, MAGIC, s.seen, s.full, s.slack, s.count) end

local function refill_time(l, units)
  local tick, remainder = mul_add_div(units, l.per, l.count - 1, l.count)
  return tick, l.count - 1 - remainder
end

-- Returns the moment that is a duration before the bucket is full.
local function before_full(s, l, tick, slack)
  if s.slack >= slack then return s.full - tick, s.slack - slack end
  return s.full - tick + 1, s.slack - slack + l.count
end

-- Divides what the bucket lacks, in units times the period, by divisor, rounding up.
local function debt(s, now, divisor)
  return mul_add_div(s.full - now - 1, s.count, s.count - s.slack + divisor - 1, divisor)
end

function bucket.used(s, l, now)
  return s.full > now and debt(s, now, l.per) or 0
end

function bucket.rests_at(s) return s.full end

function bucket.has_room(s, l, cost)
  return (before_full(s, l, refill_time(l, l.capacity - cost)))
end

function bucket.turn(s, l, now, cost)
  if l.algorithm == LEAKY_BUCKET and cost > 0 then return max(now, s.full) end
  return max(now, bucket.has_room(s, l, cost))
end

function bucket.charge(s, l, now, at, cost)
  if s.full < at or s.full <= now then s.full, s.slack = at, 0 end
  local tick, slack = refill_time(l, cost)
  s.full, s.slack, s.count = s.full + tick, s.slack + slack, l.count
  if s.slack >= l.count then s.full, s.slack = s.full - 1, s.slack - l.count end
  return s.full, s.slack
end

function bucket.refund(s, l, now, receipt, amount)
  local outstanding = (receipt or s.full) - now
  if outstanding <= 0 or s.full <= now then return false end
  local tick, slack = refill_time(l, amount)
  if tick > outstanding then tick, slack = outstanding, 0 end
  s.full, s.slack = before_full(s, l, tick, slack)
  return true
end

function bucket.is_latest(s, receipt, slack) return s.full == receipt and s.slack == slack end

function bucket.prior(s) return s.full, s.slack, 0 end

function bucket.restore(s, op, now, full, slack)
  if s.full <= now or not bucket.is_latest(s, op.receipt, op.slack) then return false end
  s.full, s.slack = full, slack
  return true
end

function bucket.retune(s, l, now)
  if s.count == l.count or l.count == 0 then return false end
  if s.full <= now then
    bucket.reset(s)
    return false
  end
  local tick, remainder = debt(s, now, l.count)
  s.full, s.slack, s.count = now + tick, l.count - 1 - remainder, l.count
  if tick > HORIZON then s.full, s.slack = now + HORIZON, 0 end
  return true
end

function bucket.rebase(s, _, from, to) s.full = s.full - (from - to) end

function bucket.reset(s) s.full, s.slack, s.count = 0, 0, 0 end

return bucket
