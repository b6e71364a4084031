-- Finds a request whose worker has not answered. Only an empty queue gets one, so sending again never floods.
-- Input: queue. Result: {{id, task, arguments}}, or nothing.
local id = due(key('requests'), now, 1)[1]
if not id or call('LLEN', input.queue) > 0 then return {} end
call('ZADD', key('requests'), now + config.lease, id)
return {{id, unpack(call('HMGET', key('request', id), 'task', 'arguments'))}}
