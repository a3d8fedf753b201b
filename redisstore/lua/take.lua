-- The limit script is this file followed by prelude.lua, the algorithms and
-- apply.lua. It decides a batch of calls, each of them all or none. Times are
-- microseconds on the server's clock. wire.go describes arguments and reply.

local call, pack, unpack_from, format = redis.call, struct.pack, struct.unpack, string.format
local KEYS, ARGV = KEYS, ARGV

local time = call('TIME')
local now = time[1] * 1e6 + time[2]
if now > unpack_from('<d', ARGV[2]) then return redis.error_reply('LAPSED nobody waits for this script any more') end

local MAGIC = 193 -- starts every stored value, and no UTF-8 text
local BUCKET, BUCKET_SIZE, RESULT = '<Bdddd', 33, '<ddddddd'

-- An expiry is a time in milliseconds, as text because some servers misprint numbers.
local function expiry(at)
  return format('%d', (at + -at % 1000) / 1000)
end

-- The rest of this file is a short cut for plain takes from token buckets. It
-- keeps a bucket as one number, its debt: the units in use times the period.
-- On a key that needs more care it gives up, having written nothing.

-- Returns the debt in a stored value, or nil to give up.
local function debt_in(value, count)
  if not value then return 0 end
  if #value ~= BUCKET_SIZE then return nil end
  local magic, seen, full, slack, stored_count = unpack_from(BUCKET, value)
  local debt = full > now and (full - now) * count - slack or 0
  if magic == MAGIC and seen <= now and stored_count == count and debt <= 2 ^ 51 then return debt end
end

-- Returns the value that stores a debt, and its expiry.
local function stored(debt, count)
  local slack = -debt % count
  local full = now + (debt + slack) / count
  return pack(BUCKET, MAGIC, now, full, slack, count), expiry(full)
end

-- Returns a take's result and the debt after it. It is charged if its whole call passed.
local function settle(debt, passed, count, per, capacity, cost)
  local retry, over = 0, debt - (capacity - cost) * per
  if passed then
    debt = debt + cost * per
  elseif over > 0 then
    retry = (over + -over % count) / count
  end
  local slack, remaining = -debt % count, capacity - (debt + -debt % per) / per
  local reset = (debt + slack) / count
  return pack(RESULT, retry, remaining > 0 and remaining or 0, reset, 0, passed and cost or 0, now + reset, slack), debt
end

-- A lone take needs no tables, which would be much of its cost.
if ARGV[1] == '\1\3\1\1' then
  local count, per, capacity, cost = unpack_from('<dddd', ARGV[3])
  local debt = debt_in(redis.pcall('GET', KEYS[1]), count)
  if debt then
    local passed = debt <= (capacity - cost) * per
    local result, after = settle(debt, passed, count, per, capacity, cost)
    if passed then
      local value, expires = stored(after, count)
      call('SET', KEYS[1], value, 'PXAT', expires)
    end
    return result
  end
end

local plan, values = {string.byte(ARGV[1], 1, -1)}, call('MGET', unpack(KEYS))

local function take_plainly()
  local ops, debts, counts, charged, absent, results, done = {}, {}, {}, {}, {}, {}, 0
  for i = 3, #ARGV do
    ops[i] = {unpack_from('<dddd', ARGV[i])} -- count, period, capacity, cost
  end

  local first = 2
  while plan[first] do
    local last, passed = first + 2 * plan[first - 1] - 2, true
    for i = first, last, 2 do
      local op, k = ops[plan[i]], plan[i + 1]
      if not counts[k] then
        debts[k], counts[k] = debt_in(values[k], op[1]), op[1]
        if not values[k] then absent[#absent + 1] = KEYS[k] end
      end
      if not debts[k] or counts[k] ~= op[1] then return nil end
      if debts[k] > (op[3] - op[4]) * op[2] then passed = false end
    end
    for i = first, last, 2 do
      local op, k = ops[plan[i]], plan[i + 1]
      done, charged[k] = done + 1, passed or charged[k] or false
      results[done], debts[k] = settle(debts[k], passed, op[1], op[2], op[3], op[4])
    end
    first = last + 3
  end

  -- MGET reads a key of another type as absent.
  if absent[1] and call('EXISTS', unpack(absent)) > 0 then return nil end
  local debt, count, value, expires
  for k = 1, #KEYS do
    if charged[k] then
      if debts[k] ~= debt or counts[k] ~= count then -- keys that had rested come out alike
        debt, count = debts[k], counts[k]
        value, expires = stored(debt, count)
      end
      call('SET', KEYS[k], value, 'PXAT', expires)
    end
  end
  return table.concat(results)
end

if table.remove(plan) == 1 then
  local reply = take_plainly()
  if reply then return reply end
end
