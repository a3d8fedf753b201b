-- Every verb and flag, as in internal/limit/algo/apply.go. An op holds its limit's
-- numbers, so it is also the l that the algorithms take.

local max, min = math.max, math.min
local TAKE, ADD, FILL, REFUND, CANCEL, RESET, FOLLOW = 0, 1, 2, 3, 4, 5, 6
-- In place of a retry time: a key of the call holds someone else's data, or would be new on a full server.
local FOREIGN, NO_ROOM = -1, -2
local RESULT, PRIOR = '<ddddddd', '<ddd' -- a prior follows the result of a patient op
local NO_PRIOR = pack(PRIOR, 0, 0, 0)

local plan, algorithms, ops = {string.byte(ARGV[1], 1, -1)}, {}, {}
for i = 3, #ARGV do
  local count, per, capacity, cost, blank, layout, algorithm, cells, most_used, patience, earliest, extra, receipt, slack,
    verb, dry_run, always, advisory, patient, has_prior, edges = unpack_from('<ddddHc0Bc0BBddddddBBBBBB', ARGV[i])
  local prior = has_prior == 1 and {unpack_from(PRIOR, ARGV[i], edges)}
  if prior then edges = table.remove(prior) end
  local since, ends
  if verb == FOLLOW then since, ends, edges = unpack_from('<dd', ARGV[i], edges) end
  algorithms[algorithm] = algorithms[algorithm] or define(algorithm, {})
  ops[i - 2] = {
    count = count, per = per, capacity = capacity, most_used = most_used, algorithm = algorithm, cells = cells,
    blank = blank, layout = layout, edges = string.sub(ARGV[i], edges), a = algorithms[algorithm],
    verb = verb, cost = cost, patience = patience, earliest = earliest, extra = extra,
    receipt = receipt ~= 0 and receipt, slack = slack, prior = prior, since = since, ends = ends,
    dry_run = dry_run == 1, always = always == 1, advisory = advisory == 1, patient = patient == 1,
  }
end

-- By key: its state, the last op to change it, and what the present call wants of it.
local states, changed, wanted = {}, {}, {}

-- Returns a key's state, unless it holds someone else's data.
local function load(op, k)
  local a, value = op.a, values[k]
  if a.load then return a.load(KEYS[k]) end
  if value then return #value == #op.blank and a.decode(value, op) end
  -- MGET reads a key of another type as absent.
  return call('EXISTS', KEYS[k]) == 0 and a.decode(op.blank, op)
end

-- Catches a key up, and returns its own time.
local function clock_of(op, k, s)
  local clock, has_changed = op.a.catch_up(s, op)
  if has_changed then changed[k] = op end
  return clock
end

local function remaining(op, s, clock)
  local left = op.capacity - op.a.used(s, op, clock)
  return left > 0 and left or 0
end

-- Returns a take's retry time and its delay, of which one at most is not 0.
local function weigh(op, k, s, clock)
  local cost = wanted[k] + op.cost
  if cost > op.capacity or op.count == 0 then return op.per, 0 end
  local turn = op.a.turn(s, op, clock, cost)
  local accepted = turn - op.patience
  if op.algorithm == LEAKY_BUCKET then accepted = max(accepted, op.a.has_room(s, op, cost)) end
  if accepted > clock then return accepted - now, 0 end
  wanted[k] = cost
  local delay = turn > clock and turn - now or 0
  return 0, op.patient and max(delay, op.earliest) or delay
end

-- Returns the units moved and the receipt, or nothing if the key stays as it was.
local function commit(op, s, clock, refused, delay, extra)
  local a, verb, cost = op.a, op.verb, op.cost
  if verb == RESET then
    a.reset(s, op)
    return 0, 0, 0
  elseif op.count == 0 then
    return
  elseif verb == CANCEL and op.prior and a.restore(s, op, clock, unpack(op.prior)) then
    return cost, 0, 0
  elseif verb == REFUND or verb == CANCEL then
    if verb == CANCEL and a.is_latest and not a.is_latest(s, op.receipt, op.slack) then return end
    return a.refund(s, op, clock, op.receipt, cost) and cost, 0, 0
  elseif verb == ADD or verb == FILL or refused then
    local used = a.used(s, op, clock)
    cost = min(verb == FILL and cost - used or cost, op.most_used - used)
  elseif op.extra > 0 then
    cost = cost + extra
  end
  if cost <= 0 then return end
  return cost, a.charge(s, op, clock, now + delay > clock and now + delay or clock, cost)
end

-- Raises a key's usage to what is left of a former shape's, as in internal/limit/algo/carry.go.
local function inherit(op, k, former, former_key)
  local a, s, f = op.a, states[k], states[former_key]
  local clock = max(s.seen, now)
  if clock >= former.ends or op.count == 0 then return end
  local at = min(former.since, clock)
  local amount = min(former.a.used(f, former, clock_of(former, former_key, f)), op.capacity)
  if a.rests_at(s, op) > clock then
    if op.algorithm <= LEAKY_BUCKET or op.algorithm == WEIGHTED_WINDOW then
      amount = amount - mul_add_div(op.count, clock - at, 0, op.per)
    end
    amount, at = amount - a.used(s, op, clock), clock
  elseif amount > 0 then
    a.reset(s, op)
  end
  if amount > 0 then
    a.charge(s, op, at, at, amount)
    s.seen, changed[k] = clock, op
  end
end

-- Does to a former shape's key what its leader has just done to its own.
local function follow(op, k, verb, amount)
  local a, s = op.a, states[k]
  local clock = max(s.seen, now)
  if verb == RESET then
    a.reset(s, op)
  elseif op.count == 0 then
    return
  elseif verb == REFUND or verb == CANCEL then
    if amount == 0 or not a.refund(s, op, clock, false, amount) then return end
  else
    amount = min(amount, (op.algorithm == FIXED_WINDOW and op.most_used or op.capacity) - a.used(s, op, clock))
    if amount <= 0 then return end
    a.charge(s, op, clock, clock, amount)
  end
  s.seen, changed[k] = clock, op
end

-- By place in the call. These outlive it, to spare the garbage collector.
local retries, delays, moved, receipts, slacks, priors = {}, {}, {}, {}, {}, {}
local results = {pack('<dd', run, now)}

local function leave_undecided(at, cause)
  for i = at + 1, at + 2 * plan[at], 2 do
    results[#results + 1] = pack(RESULT, cause, 0, 0, 0, 0, 0, 0) .. (ops[plan[i]].patient and NO_PRIOR or '')
  end
end

local function adds_a_key(at, passed)
  for i = at + 1, at + 2 * plan[at], 2 do
    local op = ops[plan[i]]
    local charges = op.verb <= FILL and op.cost > 0 and not op.dry_run and (passed or op.always)
    if charges and call('EXISTS', KEYS[plan[i + 1]]) == 0 then return true end
  end
end

-- Decides the call whose size is at plan[at].
local function apply(at)
  local size = plan[at]
  for n = 1, size do
    local k = plan[at + 2 * n]
    states[k], wanted[k] = states[k] or load(ops[plan[at + 2 * n - 1]], k), 0
    if not states[k] then return leave_undecided(at, FOREIGN) end
  end

  local passed, delay, extra = true, 0, math.huge
  for n = 1, size do
    local op, k = ops[plan[at + 2 * n - 1]], plan[at + 2 * n]
    local s, retry, wait = states[k], 0, 0
    local clock = clock_of(op, k, s)
    for i = at + 2 * n + 1, op.verb == FOLLOW and 0 or at + 2 * size, 2 do
      if ops[plan[i]].verb ~= FOLLOW then break end
      inherit(op, k, ops[plan[i]], plan[i + 1])
    end
    if op.verb == TAKE then
      retry, wait = weigh(op, k, s, clock)
      if not op.advisory then passed, delay = passed and retry == 0, wait > delay and wait or delay end
      if op.extra > 0 then extra = min(extra, op.extra, math.ceil((remaining(op, s, clock) - wanted[k]) / 2)) end
    end
    retries[n], delays[n] = retry, wait
  end
  if full and adds_a_key(at, passed) then return leave_undecided(at, NO_ROOM) end
  if not passed or delay > 0 or extra < 0 then extra = 0 end

  local verb, amount -- of the last op that does not follow
  for n = 1, size do
    local op, k = ops[plan[at + 2 * n - 1]], plan[at + 2 * n]
    if passed and op.verb == TAKE and op.patient and not op.advisory then delays[n] = delay end
    moved[n], priors[n] = false, delays[n] > 0 and pack(PRIOR, op.a.prior(states[k]))
    if op.verb == FOLLOW then
      if amount then follow(op, k, verb, amount) end
    elseif not op.dry_run and (op.always or passed and retries[n] == 0) then
      local s = states[k]
      local clock = s.seen > now and s.seen or now
      moved[n], receipts[n], slacks[n] = commit(op, s, clock, retries[n] > 0, delays[n], extra)
      if moved[n] then s.seen, changed[k] = clock, op end
    end
    if op.verb ~= FOLLOW then verb, amount = op.verb, moved[n] end
  end

  for n = 1, size do
    local op, s = ops[plan[at + 2 * n - 1]], states[plan[at + 2 * n]]
    local clock, rests = s.seen > now and s.seen or now, op.a.rests_at(s, op)
    results[#results + 1] = pack(RESULT, retries[n], remaining(op, s, clock), rests > clock and rests - now or 0,
      delays[n], moved[n] or 0, receipts[n] or 0, slacks[n] or 0)
    if op.patient then results[#results + 1] = priors[n] or NO_PRIOR end
  end
end

local at = 1
while plan[at] do
  apply(at)
  at = at + 1 + 2 * plan[at]
end

-- Nothing is written until everything is decided, because Redis rolls nothing back.
local expiries = {}
for k, op in pairs(changed) do
  local a, s = op.a, states[k]
  local rests = max(a.rests_at(s, op), s.seen)
  expiries[rests] = expiries[rests] or expiry(rests)
  if a.save then
    a.save(s, expiries[rests])
  else
    call('SET', KEYS[k], a.encode(s, op), 'PXAT', expiries[rests])
  end
end
reply = table.concat(results)
