-- Notes that a worker runs stages, for `ttl` ms, and adds up how many stages the fleet can run at once.
-- Input: name, concurrency, ttl (0 when the worker leaves).
call('ZADD', key('workers'), now + input.ttl, input.name)
call('HSET', key('workers', 'concurrency'), input.name, input.concurrency)
for _, name in ipairs(due(key('workers'), now)) do
  call('ZREM', key('workers'), name)
  call('HDEL', key('workers', 'concurrency'), name)
end

local capacity = 0
for _, concurrency in ipairs(call('HVALS', key('workers', 'concurrency'))) do
  capacity = capacity + tonumber(concurrency)
end
call('HSET', key('fleet'), 'capacity', capacity)
return 'ok'
