-- The limit script is this file followed by prelude.lua, the algorithms and
-- apply.lua. It decides a batch of calls, each of them all or none. Times are
-- microseconds on the server's clock. wire.go describes arguments and reply.

local call, pack, unpack_from, format = redis.call, struct.pack, struct.unpack, string.format
local KEYS, ARGV = KEYS, ARGV

local time = call('TIME')
local now = time[1] * 1e6 + time[2]
local plan = {string.byte(ARGV[1], 1, -1)}

local MAGIC = 193 -- starts every stored value, and no UTF-8 text
local BUCKET, BUCKET_SIZE, RESULT = '<Bdddd', 33, '<ddddddd'

-- An expiry is a time in milliseconds, as text because some servers misprint numbers.
local function expiry(at)
  return format('%d', (at + -at % 1000) / 1000)
end

-- The short cut for a batch of plain takes from token buckets. It keeps each
-- bucket as one number, its debt: the units in use times the period. It gives
-- up, having written nothing, on any key that needs more care.
local function take_plainly()
  local values
  if KEYS[2] then
    values = call('MGET', unpack(KEYS))
  else
    values = {redis.pcall('GET', KEYS[1])}
  end
  local ops = {}
  for i = 2, #ARGV do
    ops[i] = {unpack_from('<dddd', ARGV[i])} -- count, period, capacity, cost
  end

  local debts, counts, charged, absent, results = {}, {}, {}, {}, {}
  local first, last, done = 2, 0, 0
  while plan[first] do
    last = first + 2 * plan[first - 1] - 2
    local passed = true
    for i = first, last, 2 do
      local op, k = ops[plan[i]], plan[i + 1]
      local count, debt = op[1], debts[k]
      if not debt then
        local value = values[k]
        debt = 0
        if value then
          if #value ~= BUCKET_SIZE then return end
          local magic, seen, full, slack, stored_count = unpack_from(BUCKET, value)
          if full > now then debt = (full - now) * count - slack end
          if magic ~= MAGIC or seen > now or stored_count ~= count or debt > 2 ^ 51 then return end
        elseif KEYS[2] then
          absent[#absent + 1] = KEYS[k]
        end
        debts[k], counts[k], charged[k] = debt, count, false
      elseif counts[k] ~= count then
        return
      end
      if debt > (op[3] - op[4]) * op[2] then passed = false end
    end
    for i = first, last, 2 do
      local op, k = ops[plan[i]], plan[i + 1]
      local count, per, capacity, cost, debt = op[1], op[2], op[3], op[4], debts[k]
      local retry, over = 0, debt - (capacity - cost) * per
      if passed then
        debt = debt + cost * per
        debts[k], charged[k] = debt, true
      else
        cost = 0
        if over > 0 then retry = (over + -over % count) / count end
      end
      local slack, remaining = -debt % count, capacity - (debt + -debt % per) / per
      local reset = (debt + slack) / count
      done = done + 1
      results[done] = pack(RESULT, retry, remaining > 0 and remaining or 0, reset, 0, cost, now + reset, slack)
    end
    first = last + 3
  end

  -- MGET reads a key of another type as absent.
  if absent[1] and call('EXISTS', unpack(absent)) > 0 then return end
  local last_debt, last_count, value, expires
  for k = 1, #KEYS do
    if charged[k] then
      local debt, count = debts[k], counts[k]
      if debt ~= last_debt or count ~= last_count then -- keys that had rested come out alike
        local slack = -debt % count
        local full = now + (debt + slack) / count
        last_debt, last_count, value, expires = debt, count, pack(BUCKET, MAGIC, now, full, slack, count), expiry(full)
      end
      call('SET', KEYS[k], value, 'PXAT', expires)
    end
  end
  return done == 1 and results[1] or table.concat(results)
end

if table.remove(plan) == 1 then
  local reply = take_plainly()
  if reply then return reply end
end
