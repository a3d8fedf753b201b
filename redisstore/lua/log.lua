-- The sliding log. Its key is a list of entries, oldest first, and then a
-- header; so it has load and save in place of decode and encode. Entries are
-- numbered from s.first to s.last, and only those that are looked at are read.
--
-- As in Go, an entry holds the running total before it. Unlike in Go, nothing
-- rewrites every entry, which at a million of them would stall the server: a
-- rebase changes s.shift, and refunds go into a Fenwick tree, in which entry i
-- holds what was refunded from entries i to i + span(i) - 1.
local log, call, max, min = a, redis.call, math.max, math.min
local HEADER, HEADER_SIZE, ENTRY = '<Bddddddd', 57, '<ddd'
local AT, BEFORE, REFUNDED = 1, 2, 3
local WRAP = 2 ^ 52 -- only differences of totals matter

function log.load(key)
  local value = redis.pcall('LINDEX', key, '-1')
  local _, seen, first, last, total, newest, shift, last_refunded = 0, 0, 1, 0, 0, 0, 0, 0
  if value then
    if #value ~= HEADER_SIZE or string.byte(value) ~= MAGIC then return nil end
    _, seen, first, last, total, newest, shift, last_refunded = unpack_from(HEADER, value)
  end
  return {
    key = key, seen = seen, first = first, last = last, total = total, newest = newest, shift = shift,
    last_refunded = last_refunded, entries = {}, stored_first = value and first, stored_last = last, last_kept = last,
  }
end

-- Returns where entry i is in the list. Formatting is slow, so it spells out the usual two.
local function place(s, i)
  return i == s.stored_first and '0' or i == s.stored_last and '-2' or string.format('%d', i - s.stored_first)
end

function log.save(s, expires)
  if s.first <= s.last_kept then
    for i in pairs(s.altered or {}) do
      if s.first <= i and i <= s.last_kept then
        call('LSET', s.key, place(s, i), pack(ENTRY, unpack(s.entries[i], AT, REFUNDED)))
      end
    end
    call('LTRIM', s.key, place(s, s.first), place(s, s.last_kept))
  elseif s.stored_first then
    call('DEL', s.key)
  end
  local tail = {}
  for i = max(s.first, s.last_kept + 1), s.last do
    tail[#tail + 1] = pack(ENTRY, unpack(s.entries[i], AT, REFUNDED))
  end
  tail[#tail + 1] = pack(HEADER, MAGIC, s.seen, s.first, s.last, s.total, s.newest, s.shift, s.last_refunded)
  call('RPUSH', s.key, unpack(tail))
  call('PEXPIREAT', s.key, expires)
end

local function entry(s, i)
  local e = s.entries[i]
  if not e then
    e = {unpack_from(ENTRY, call('LINDEX', s.key, place(s, i)))}
    s.entries[i] = e
  end
  return e
end

local function time_of(s, i) return entry(s, i)[AT] - s.shift end

-- Returns the largest power of two that divides i.
local function span(i)
  local power = 1
  while i % (2 * power) == 0 do power = 2 * power end
  return power
end

-- Returns the units in entry i and all later ones.
local function from(s, i)
  if i > s.last then return 0 end
  local units = (s.total - entry(s, i)[BEFORE]) % WRAP
  while i <= s.last_refunded do
    units, i = (units - entry(s, i)[REFUNDED]) % WRAP, i + span(i)
  end
  return units
end

local function note_refund(s, i, amount)
  s.altered, s.last_refunded = s.altered or {}, max(s.last_refunded, i)
  while i >= s.first do
    local e = entry(s, i)
    e[REFUNDED], s.altered[i], i = (e[REFUNDED] + amount) % WRAP, true, i - span(i)
  end
end

-- Drops the newest entry, which has been refunded whole, and its mark on the tree.
local function drop_newest(s)
  local e = entry(s, s.last)
  if e[REFUNDED] > 0 then note_refund(s, s.last, -e[REFUNDED]) end
  s.total, s.last = e[BEFORE], s.last - 1
  s.last_kept, s.last_refunded = min(s.last_kept, s.last), min(s.last_refunded, s.last)
  s.newest = s.last >= s.first and time_of(s, s.last) or 0
end

-- Returns the first entry for which found holds, as it must for all later ones.
-- It gallops from the oldest, where the answer nearly always is.
local function search(s, found, bound)
  local low, step = s.first, 1
  while low + step - 1 <= s.last and not found(s, low + step - 1, bound) do
    low, step = low + step, 2 * step
  end
  while step > 1 do
    step = step / 2
    if low + step - 1 <= s.last and not found(s, low + step - 1, bound) then low = low + step end
  end
  return low
end

local function is_later(s, i, t) return time_of(s, i) > t end
local function fits(s, i, level) return from(s, i) <= level end

-- Returns the first entry later than t.
local function after(s, t) return t >= s.newest and s.last + 1 or search(s, is_later, t) end

function log.used(s, l, now)
  local used = from(s, after(s, now - l.per))
  return now < s.newest and max(used, l.count) or used
end

function log.rests_at(s, l) return s.last >= s.first and s.newest + l.per or 0 end

function log.turn(s, l, now, cost)
  local stays = search(s, fits, l.count - cost)
  return max(now, s.newest, stays > s.first and time_of(s, stays - 1) + l.per or 0)
end

function log.charge(s, l, now, at, cost)
  s.first = after(s, now - l.per)
  if at > s.newest then
    s.last, s.newest = s.last + 1, at
    s.entries[s.last] = {at + s.shift, s.total, 0}
  end
  s.total = (s.total + cost) % WRAP
  return s.newest, 0
end

function log.refund(s, l, now, receipt, amount)
  local oldest, i = after(s, now - l.per), after(s, receipt or s.newest) - 1
  if i < oldest then return false end
  -- What the entry cannot cover comes off those before it.
  while amount > 0 and i >= oldest do
    local units = from(s, i) - from(s, i + 1)
    local back = min(amount, units)
    if i < s.last then
      if back > 0 then note_refund(s, i, back) end
    else
      s.total = (s.total - back) % WRAP
      if back == units then drop_newest(s) end
    end
    amount, i = amount - back, i - 1
  end
  while s.last >= s.first and from(s, s.last) == 0 do drop_newest(s) end
  return true
end

function log.prior() return 0, 0, 0 end
function log.restore() return false end

function log.rebase(s, _, old, new)
  s.shift, s.newest = s.shift + (old - new), max(s.newest - (old - new), 0)
end

function log.reset(s) s.first, s.newest = s.last + 1, 0 end

return log
