-- Opens each script of this step. KEYS[1] is the key that it is about.
local key, call = KEYS[1], redis.call

local function clock()
  local time = call('TIME')
  return tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)
end

-- The key's deadline, -1 for none, or -2 if there is no key. Redis 6.2 has no PEXPIRETIME, and the sum is
-- exact only if the clock does not tick between its terms.
local function read_expiry()
  for tries_left = 4, 0, -1 do
    local at, left = clock(), call('PTTL', key)
    if left < 0 then return left end
    if clock() == at or tries_left == 0 then return at + left end
  end
end

local now = clock()
