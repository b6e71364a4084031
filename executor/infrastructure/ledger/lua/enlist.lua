-- Notes that a worker takes a track's queue, for `ttl` ms, and adds up how much the fleet can run there at once.
-- Input: name, undo, concurrency, ttl (0 when the worker leaves).
local track = input.undo and UNDO or FORWARD
local workers, concurrencies = key(track .. 'workers'), key(track .. 'workers', 'concurrency')
call('ZADD', workers, now + input.ttl, input.name)
call('HSET', concurrencies, input.name, input.concurrency)
for _, name in ipairs(due(workers, now)) do
  call('ZREM', workers, name)
  call('HDEL', concurrencies, name)
end

local capacity = 0
for _, concurrency in ipairs(call('HVALS', concurrencies)) do capacity = capacity + tonumber(concurrency) end
call('HSET', key('fleet'), track .. 'capacity', capacity)
return 'ok'
