-- The replicated records: a hash of values by ID, a sorted set of the times at
-- which some expire, and a stream of the latest changes. ARGV[1] picks the job.

local values, expiries, changes = KEYS[1], KEYS[2], KEYS[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local expired = redis.call('ZRANGE', expiries, '-inf', string.format('%d', now), 'BYSCORE', 'LIMIT', 0, 500)
if expired[1] then
  redis.call('HDEL', values, unpack(expired))
  redis.call('ZREM', expiries, unpack(expired))
end

local jobs = {}

function jobs.put(id, value, ttl, changes_kept)
  redis.call('XADD', changes, 'MAXLEN', '~', changes_kept, '*', id, value)
  redis.call('ZREM', expiries, id)
  if value == '' then return redis.call('HDEL', values, id) end
  if ttl ~= '0' then redis.call('ZADD', expiries, string.format('%d', now + ttl), id) end
  return redis.call('HSET', values, id, value)
end

-- The other jobs return a position, and then IDs and values in turn.

function jobs.latest()
  local change = redis.call('XREVRANGE', changes, '+', '-', 'COUNT', 1)[1]
  return {change and change[1] or '0-0'}
end

function jobs.scan(cursor, page)
  local found = redis.call('HSCAN', values, cursor, 'COUNT', page)
  table.insert(found[2], 1, found[1])
  return found[2]
end

-- The position is empty if the change last seen is gone, as after trimming, a
-- restart or a failover, since others may have gone with it.
function jobs.since(seen, page)
  local found = redis.call('XRANGE', changes, seen, '+', 'COUNT', page)
  if (found[1] and found[1][1] or '0-0') ~= seen then return {''} end
  local reply = {seen}
  for i = 2, #found do
    reply[1], reply[2 * i - 2], reply[2 * i - 1] = found[i][1], unpack(found[i][2])
  end
  return reply
end

return jobs[ARGV[1]](unpack(ARGV, 2))
