-- One write, unless it arrives after its deadline: by then another plan may have the tenant.
-- KEYS: the key; the plan's marks.
-- ARGV: the deadline in ms, the step's mark, the TTL in ms or 0, 1 if the write is journalled, then the command and its arguments.
local key, marks, mark, command = KEYS[1], KEYS[2], ARGV[2], ARGV[5]
local clock = redis.call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)
if now >= tonumber(ARGV[1]) then return 'late' end

-- Only a push does harm when repeated.
local push = command == 'LPUSH'
if push and redis.call('HEXISTS', marks, 'pushed:' .. mark) == 1 then return 'ok' end

local left = redis.call('PTTL', key)
redis.call(command, key, unpack(ARGV, 6))
if ARGV[3] ~= '0' then redis.call('PEXPIRE', key, ARGV[3]) end
if push then redis.call('HSET', marks, 'pushed:' .. mark, redis.sha1hex(ARGV[6])) end

-- Tenants may share a collection, and so its expiry. The first to change that notes it, and the last to be
-- undone puts it back.
local timed = ARGV[3] ~= '0' and ARGV[4] == '1' and command ~= 'SET'
if timed and redis.call('HSETNX', marks, 'timed:' .. mark, 1) == 1 then
  redis.call('HINCRBY', marks, 'timers:' .. key, 1)
  redis.call('HSETNX', marks, 'expiry:' .. key, left < 0 and left or now + left)
end
-- The marks are swept away with their plan. The expiry is for a server that is not the ledger's.
redis.call('EXPIRE', marks, 365 * 86400)
return 'ok'
