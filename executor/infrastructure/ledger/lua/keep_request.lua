-- Keeps a request that a worker has taken from the broker. Each try gets twice as long as the one before.
-- Input: id, task, arguments. Result: how many times it has been taken.
local tries = call('HINCRBY', key('request', input.id), 'tries', 1)
keep_request(input.id, input.task, input.arguments, now + config.lease * 2 ^ (tries - 1))
return tries
