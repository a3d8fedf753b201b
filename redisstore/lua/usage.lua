-- Adds one partition's part of a batch of usage, as Total.Add does in internal/limit/store/usage.go.
-- Returns how many notices it filed.
--
-- KEYS are the writer's last sequence number, the notices by when they are due, and then three
-- for each period: its totals, its keys in the order that they came, and its rule's periods.
-- Pages of marks come last, and an entry names its own by counting from the end.
-- ARGV is the sequence number and how long to keep it, and then for each period its name, its
-- expiry and how many entries follow, of eight arguments each. Those times are in milliseconds.

local writer, notices = KEYS[1], KEYS[2]
local MAX_TOTAL = 2 ^ 53 - 1

if (tonumber(redis.call('GET', writer)) or 0) >= tonumber(ARGV[1]) then return 0 end
-- This comes first because Redis rolls nothing back: a batch that fails halfway must not be added again.
redis.call('SET', writer, ARGV[1], 'PX', ARGV[2])

local time = redis.call('TIME')
local now = string.format('%d', time[1] * 1000 + math.floor(time[2] / 1000))
local filed = 0

local function add(period, totals, keys, key, amount, credit, starts, terms, shares)
  local used, notified = 0, 0
  local stored = redis.call('HGET', totals, key)
  if stored then
    local earlier
    used, notified, starts, earlier = string.match(stored, '^(%S+) (%S+) (%S+) (.*)')
    if tonumber(string.match(earlier, '%S+')) > tonumber(string.match(terms, '%S+')) then terms = earlier end
  else
    redis.call('RPUSH', keys, key)
  end
  used, notified = math.min(used + amount, MAX_TOTAL), tonumber(notified)
  used = used - math.max(math.min(tonumber(credit), used), 0)

  local function value() return string.format('%d %d %s %s', used, notified, starts, terms) end
  for digits in string.gmatch(shares, '%d+') do
    local share, limit = tonumber(digits), tonumber(string.match(terms, ' (%S+)'))
    if share > notified and limit > 0 and used * 100 >= limit * share then
      notified, filed = share, filed + 1
      redis.call('ZADD', notices, now, table.concat({now, period, value(), key}, '\n'))
    end
  end
  redis.call('HSET', totals, key, value())
end

-- Sets a mark's bit, and says whether it was clear. SETBIT would need more rights than docs/redis.md asks for.
local function is_first(page, place)
  if page == '0' then return true end
  page = KEYS[#KEYS + 1 - page]
  local offset, value = math.floor(place / 8), 2 ^ (place % 8)
  local byte = string.byte(redis.call('GETRANGE', page, offset, offset)) or 0
  if byte % (2 * value) >= value then return false end
  redis.call('SETRANGE', page, offset, string.char(byte + value))
  redis.call('PEXPIREAT', page, string.format('%d', now + ARGV[2]))
  return true
end

local at, k = 3, 3
while ARGV[at] do
  local totals, keys, periods = unpack(KEYS, k, k + 2)
  local period, expires, entries = unpack(ARGV, at, at + 2)
  at, k = at + 3, k + 3
  for _ = 1, tonumber(entries) do
    if is_first(ARGV[at], ARGV[at + 1]) then add(period, totals, keys, unpack(ARGV, at + 2, at + 7)) end
    at = at + 8
  end
  redis.call('PEXPIREAT', totals, expires)
  redis.call('PEXPIREAT', keys, expires)
  redis.call('ZREMRANGEBYSCORE', periods, '-inf', now)
  redis.call('ZADD', periods, expires, period)
  redis.call('PEXPIREAT', periods, redis.call('ZRANGE', periods, -1, -1, 'WITHSCORES')[2])
end
if filed > 0 then redis.call('PEXPIREAT', notices, string.format('%d', now + ARGV[2])) end
return filed
