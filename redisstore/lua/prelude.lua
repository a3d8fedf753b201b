-- What the algorithms share. Each follows its file in internal/limit/algo, where the reasoning is.
--
-- A string value is MAGIC, when the key was last changed, and the fields of its state. A plain take
-- needs two functions of a limit l and those fields, which an algorithm's file starts with:
--
--   turn(l, now, cost, fields…)        when the cost will fit
--   charge(l, now, at, cost, fields…)  when the key will have rested, or false if that stays as it was; then the new fields
--
-- The rest of the file fills a table with the functions of algo.State, which take a state s and l, and two more:
--
--   decode(value, l)  the state in a string value, or false if that is someone else's
--   encode(s, l)      the reverse

local MAGIC = 193 -- it starts no UTF-8 text
local LEAKY_BUCKET, FIXED_WINDOW, WEIGHTED_WINDOW = 1, 2, 5 -- the token bucket is 0

-- Returns (a*b + c) / d and the remainder, for whole numbers with c and d below 2^47.
-- Doubles are exact below 2^53. Above, the quotient is estimated, and corrected by
-- what that leaves over. A quotient too large to be exact is too large to matter.
local function mul_add_div(a, b, c, d)
  local estimate, rest = 0, a * b + c
  if rest >= 2 ^ 53 then
    -- Returns what a double loses of x*y (Dekker's product). Halves of 26 bits multiply exactly.
    local function lost_in(x, y)
      local high_x, high_y = x * (2 ^ 27 + 1), y * (2 ^ 27 + 1)
      high_x, high_y = high_x - (high_x - x), high_y - (high_y - y)
      local low_x, low_y = x - high_x, y - high_y
      return high_x * high_y - x * y + high_x * low_y + low_x * high_y + low_x * low_y
    end
    estimate = rest / d - rest / d % 1
    rest = (a * b - estimate * d) + (lost_in(a, b) - lost_in(estimate, d)) + c
  end
  local remainder = rest % d
  return estimate + (rest - remainder) / d, remainder
end

-- An expiry is a time in milliseconds, as text because some servers misprint numbers.
local function expiry(at) return string.format('%d', (at + -at % 1000) / 1000) end

-- define(algorithm) returns an algorithm's turn and charge, and define(algorithm, a) fills the table a and
-- returns it. script.go writes it from state.lua and a branch for each algorithm's file.
local define
