-- Notes that a worker takes a queue, and adds up how many stages the fleet can run there at once.
-- Input: name, queue_name (empty for the usual queues), undo (for the rollback queue), concurrency, format,
--   ttl (the ms for which this is valid; 0 when the worker leaves).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua

-- A worker that has left stays among those of its format for this many ms, for a reader that is under way.
local FORMAT_RETENTION = 60000

local queue = input.undo and UNDO or queue_prefix_of(input.queue_name)
local workers, concurrencies = key(queue .. 'workers'), key(queue .. 'workers', 'concurrency')
call('HSETNX', key('fleet'), 'format', input.format)
call('ZADD', workers, now + input.ttl, input.name)
-- A worker of another format is known by its absence from this set.
local of_this_format = key('workers', 'format-' .. input.format)
call('ZADD', of_this_format, now + input.ttl, input.name)
call('ZREMRANGEBYSCORE', of_this_format, '-inf', now - FORMAT_RETENTION)
call('HSET', concurrencies, input.name, input.concurrency)
if input.queue_name ~= '' then call('SADD', key('queues'), input.queue_name) end
for _, name in ipairs(due(workers, now)) do
  call('ZREM', workers, name)
  call('HDEL', concurrencies, name)
end

local capacity = 0
for _, concurrency in ipairs(call('HVALS', concurrencies)) do capacity = capacity + tonumber(concurrency) end
call('HSET', key('fleet'), queue .. 'capacity', capacity)
return 'ok'
