-- The limit script is this file followed by prelude.lua, the algorithms, take.lua or
-- apply.lua, and finish.lua. It decides a batch of calls, each of them all or none. Times
-- are microseconds on the server's clock. wire.go describes arguments and reply.
--
-- Redis makes a script's functions and tables anew on every run, and each local that a
-- function shares, while text that a run does not reach costs nothing. So a run makes few.

local full = false -- script.go makes it true for a server that is out of memory
local call, pack, unpack_from = redis.call, struct.pack, struct.unpack
local KEYS, ARGV = KEYS, ARGV

local time, cutoff, run, plain = call('TIME'), unpack_from('<ddB', ARGV[2])
local now = time[1] * 1e6 + time[2]

-- The reply key holds the reply of the last run that used it. Every reply starts with its run's number and the time.
-- Lua hashes each byte that it is given, so a batch reads only that far. For a few keys, another command would cost more.
local values, last_reply, reply
if run > 0 and #KEYS > 4 then
  values, last_reply = call('MGET', unpack(KEYS, 1, #KEYS - 1)), call('GETRANGE', KEYS[#KEYS], '0', '16')
else
  values = call('MGET', unpack(KEYS))
  last_reply = run > 0 and values[#KEYS] or ''
end
local last_run, last_time = -1, 0
if last_reply ~= '' then last_run, last_time = unpack_from('<dd', last_reply) end

if last_run == run and #last_reply > 16 then return call('GET', KEYS[#KEYS]) end
if last_run >= run or now > cutoff then
  -- After an inquiry, the run is too late.
  if cutoff == 0 and last_run < run then call('SET', KEYS[#KEYS], pack('<dd', run, now), 'PX', '3600000') end
  return redis.error_reply('LAPSED nobody waits for this script any more')
end
