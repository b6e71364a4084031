-- Defines `key` (KEYS[1]), `now` and `read_expiry`.
-- All times are in ms, on the clock of the server that runs the script.
local key, call = KEYS[1], redis.call

-- The two expiries that are not times, as PTTL gives them.
local NO_EXPIRY, NO_KEY = -1, -2
-- How long a plan's marks are kept. On the ledger's server they are swept away sooner, with their plan.
local MARKS_SECONDS = 365 * 86400

local function clock()
  local seconds, microseconds = unpack(call('TIME'))
  return tonumber(seconds) * 1000 + math.floor(tonumber(microseconds) / 1000)
end

-- Returns the time at which the key expires, or NO_EXPIRY, or NO_KEY.
-- Redis 6.2 has no PEXPIRETIME, so this adds the TTL to the clock. The sum is exact only if the clock does not
-- tick between the two reads, so it tries up to five times.
local function read_expiry()
  for tries_left = 4, 0, -1 do
    local time = clock()
    local ttl = call('PTTL', key)
    if ttl == NO_EXPIRY or ttl == NO_KEY then return ttl end
    if clock() == time or tries_left == 0 then return time + ttl end
  end
end

local now = clock()

