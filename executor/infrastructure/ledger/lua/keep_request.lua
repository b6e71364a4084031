-- Keeps a request that a worker has taken from the broker. Each try gets twice as long as the one before.
-- Input: id, arguments. Result: how many times it has been taken.
call('HSET', key('request', input.id), 'arguments', input.arguments)
local tries = call('HINCRBY', key('request', input.id), 'tries', 1)
call('ZADD', key('requests'), now + config.lease * 2 ^ (tries - 1), input.id)
return tries
