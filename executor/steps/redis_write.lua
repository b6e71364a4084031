-- One write, unless it arrives after its deadline: by then another plan may have the tenant.
-- KEYS: the key; the set of this plan's pushes.
-- ARGV: the deadline in seconds, the idempotency key, the TTL in ms or 0, then the command and its arguments.
local clock = redis.call('TIME')
if tonumber(clock[1]) + tonumber(clock[2]) / 1e6 >= tonumber(ARGV[1]) then return 0 end

-- Only a push does harm when repeated.
local push = ARGV[4] == 'LPUSH'
if push and redis.call('SISMEMBER', KEYS[2], ARGV[2]) == 1 then return 1 end

redis.call(ARGV[4], KEYS[1], unpack(ARGV, 5))
if ARGV[3] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
if push then
  redis.call('SADD', KEYS[2], ARGV[2])
  -- The set is swept away with its plan. The expiry is for a server that is not the ledger's.
  redis.call('EXPIRE', KEYS[2], 365 * 86400)
end
return 1
