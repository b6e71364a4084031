-- Writes a change to a plan. With `result`, the plan ends: its Celery result is stored and its retention begins.
-- Input: id, version (the one that was read), moves (optional, likewise), fields, events, result_key, result.
-- Result: 'ok' or 'outdated'. A repeat finds itself outdated, and its caller finds nothing left to do.
local plan = key('plan', input.id)
local stored = call('HMGET', plan, 'phase', 'version', 'moves')
if stored[1] ~= 'live' or tonumber(stored[2]) ~= input.version then return 'outdated' end
if input.moves and tonumber(stored[3] or 0) ~= input.moves then return 'outdated' end

call('HSET', plan, unpack(input.fields))
record(input.id, input.events)
if input.result then
  store_result(config.projection_ttl)
  call('HSET', plan, 'drop_at', now + config.projection_ttl)
  call('ZADD', key('sweeps'), now + math.min(config.checkpoint_ttl, config.projection_ttl), input.id)
  call('SREM', key('unsettled'), input.id)
  call('ZREM', key('admissible'), input.id)
else
  offer(input.id)
end
return 'ok'
