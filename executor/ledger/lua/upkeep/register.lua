-- Notes that a worker takes a queue, for `ttl` ms, and adds up how much the fleet can run there at once.
-- Input: name, undo, route (a plan's `queue`, or empty), concurrency, ttl (0 when the worker leaves), format.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua

local queue = input.undo and UNDO or queue_prefix_of(input.route)
local workers, concurrencies = key(queue .. 'workers'), key(queue .. 'workers', 'concurrency')
call('HSETNX', key('fleet'), 'format', input.format)
call('ZADD', workers, now + input.ttl, input.name)
-- A worker of another format is known by its absence here. One that leaves stays for a minute, for a reader under way.
local peers = key('workers', 'format-' .. input.format)
call('ZADD', peers, now + input.ttl, input.name)
call('ZREMRANGEBYSCORE', peers, '-inf', now - 60000)
call('HSET', concurrencies, input.name, input.concurrency)
if input.route ~= '' then call('SADD', key('queues'), input.route) end
for _, name in ipairs(due(workers, now)) do
  call('ZREM', workers, name)
  call('HDEL', concurrencies, name)
end

local capacity = 0
for _, concurrency in ipairs(call('HVALS', concurrencies)) do capacity = capacity + tonumber(concurrency) end
call('HSET', key('fleet'), queue .. 'capacity', capacity)
return 'ok'
