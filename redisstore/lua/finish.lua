-- Leaves a copy of the reply for an hour. Overwriting it in place costs less, so its expiry is renewed only every ten seconds.
if #last_reply == #reply and last_time - last_time % 1e7 == now - now % 1e7 then
  call('SETRANGE', KEYS[#KEYS], '0', reply)
elseif run > 0 then
  call('SET', KEYS[#KEYS], reply, 'PX', '3600000')
end
return reply
