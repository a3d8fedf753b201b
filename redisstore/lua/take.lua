-- Plain calls: takes that cannot wait, each from a string key of its own. They are
-- nearly all of the traffic, so the server only decides and stores. It answers with
-- the values that it found, from which takes.go has the Go arithmetic work out the rest.

-- In place of how many takes passed: a key holds someone else's data, or would be new on a full server.
local FOREIGN, NO_ROOM = 255, 254

-- An op holds its limit's numbers, so it is also the l that the algorithms take. Its sixteen fields fill a table without growing it.
local function read_op(text)
  local count, per, capacity, cost, blank, layout, algorithm, cells, edges = unpack_from('<ddddHc0Bc0BB', text)
  local turn, charge = define(algorithm)
  return {
    count = count, per = per, capacity = capacity, cost = cost, blank = blank, layout = layout, algorithm = algorithm, cells = cells,
    edges = edges > #text and '' or string.sub(text, edges), turn = turn, charge = charge,
  }
end

-- Makes an op's take some number of times. Returns nothing if the value is someone else's. Otherwise it returns how
-- many passed and, if the key changes, its new value and when it will have rested, or false if that stays as it was.
local function take(op, found, times)
  if not found then
    if times == 1 and op.first_value then return 1, op.first_value, op.first_rests end -- new keys come out alike
  elseif #found ~= #op.blank then
    return
  end
  local magic, seen, x, y, z, older = unpack_from(op.layout, found or op.blank)
  if magic ~= MAGIC then return end

  local algorithm, clock, value, rests = op.algorithm, now, nil, false
  if seen > now or algorithm <= LEAKY_BUCKET and found and z ~= op.count then -- z is the count that a bucket has refilled at
    op.a = op.a or define(algorithm, {})
    local s = op.a.decode(found, op)
    local changed
    clock, changed = op.a.catch_up(s, op)
    if changed then
      value, rests = op.a.encode(s, op), math.max(op.a.rests_at(s, op), clock)
      x, y, z, older = select(3, unpack_from(op.layout, value))
    end
  end

  -- Takes pass together if their sum does, except from a leaky bucket, which spaces them out.
  local left, some = times, times > 1 and algorithm == LEAKY_BUCKET and 1 or times
  while some > 0 do
    local cost = some * op.cost
    if cost <= op.capacity and op.turn(op, clock, cost, x, y, z, older) <= clock then
      local later
      later, x, y, z, older = op.charge(op, clock, clock, cost, x, y, z, older)
      rests, left = later or rests, left - some
      if some > left then some = left end
    else
      some = (some - some % 2) / 2
    end
  end
  if left < times then value = pack(op.layout, MAGIC, clock, x, y, z, older) end
  if not found and times == 1 then op.first_value, op.first_rests = value, rests end
  return times - left, value, rests
end

-- A lone take needs none of the tables below, which would be much of its cost.
if #ARGV[1] == 4 and not full then
  local op, found = read_op(ARGV[3]), values[1]
  local passed, value, rests = take(op, found, string.byte(ARGV[1], 2))
  if rests then
    -- MGET reads a key of another type as absent, and NX leaves that alone.
    passed = call('SET', KEYS[1], value, 'PXAT', expiry(rests), found and 'XX' or 'NX') and passed
  elseif value then
    call('SETRANGE', KEYS[1], '0', value)
  end
  reply = pack('<ddc0B', run, now, passed and found or op.blank, passed or FOREIGN)
else
  local plan, ops = {string.byte(ARGV[1], 1, -1)}, {}
  for i = 3, #ARGV do ops[i - 2] = read_op(ARGV[i]) end

  -- MGET reads a key of another type as absent.
  local absent, absences = {}, 0
  for k = 1, run > 0 and #KEYS - 1 or #KEYS do
    if not values[k] then absent[absences + 1], absences = KEYS[k], absences + 1 end
  end
  if absences > 0 and call('EXISTS', unpack(absent)) > 0 then
    for k = 1, #KEYS do
      if not values[k] and call('EXISTS', KEYS[k]) == 1 then values[k] = '' end
    end
  end

  local rests_at = {} -- by key, for those that have changed
  local answers, size = {pack('<dd', run, now)}, 1
  local drafts, draft_rests = {}, {} -- by place in a group

  local at = 1
  while plan[at] do
    local count, outcome = plan[at], 1
    if count == 1 then
      local op, k = ops[plan[at + 2]], plan[at + 3]
      local found, value, rests = values[k], nil, nil
      if found or not full then outcome, value, rests = take(op, found, plan[at + 1]) else outcome = NO_ROOM end
      if value then values[k], rests_at[k] = value, rests or rests_at[k] or false end
      answers[size + 1] = outcome and found or op.blank
    else
      local adds_a_key = false
      for n = 1, count do
        local op, found = ops[plan[at + 2 * n]], values[plan[at + 2 * n + 1]]
        local passed
        passed, drafts[n], draft_rests[n] = take(op, found, 1)
        if passed ~= 1 then outcome = outcome and passed end
        answers[size + n], adds_a_key = passed and found or op.blank, adds_a_key or not found
      end
      if full and adds_a_key and outcome == 1 then
        outcome = NO_ROOM
      elseif outcome then
        for n = 1, count do
          local k, value, rests = plan[at + 2 * n + 1], drafts[n], draft_rests[n]
          -- A refused call charges nothing, but its keys catch up.
          if value and outcome == 0 then value, rests = select(2, take(ops[plan[at + 2 * n]], values[k], 0)) end
          if value then values[k], rests_at[k] = value, rests or rests_at[k] or false end
        end
      end
    end
    at, size = at + 2 + 2 * count, size + count + 1
    answers[size] = outcome == 1 and '\1' or string.char(outcome or FOREIGN)
  end

  -- Nothing is written until everything is decided, because Redis rolls nothing back.
  local latest, expires
  for k = 1, #KEYS do
    local rests = rests_at[k]
    if rests then
      if rests ~= latest then latest, expires = rests, expiry(rests) end
      call('SET', KEYS[k], values[k], 'PXAT', expires)
    elseif rests == false then
      call('SETRANGE', KEYS[k], '0', values[k])
    end
  end
  reply = table.concat(answers)
end
