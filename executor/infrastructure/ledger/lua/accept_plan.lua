-- Makes a draft real, unless another plan has its idempotency key.
-- Input: id, name, key, digest, fields, events, has_waves.
-- Result: {id, digest} of the plan that stands, or 'gone' if the draft was given up for abandoned.
local plan = key('plan', input.id)
local phase = call('HGET', plan, 'phase')
if phase == 'live' then return {input.id, input.digest} end

local earlier = input.key and call('GET', key('key', input.key))
if earlier then
  if phase then call('ZADD', key('sweeps'), now, input.id) end
  return {earlier, call('HGET', key('plan', earlier), 'digest')}
end
if phase ~= 'draft' then return 'gone' end

call('HSET', plan, 'phase', 'live', 'name', input.name, 'digest', input.digest, unpack(input.fields))
if input.key then
  call('SET', key('key', input.key), input.id)
  call('HSET', plan, 'key', input.key)
end
local order = serial()
call('ZADD', key('plans'), order, input.id)
call('ZADD', key('ids'), 0, input.id)
call('ZADD', key('name', input.name), order, input.id)
call('ZREM', key('sweeps'), input.id)
offer(input.id, FORWARD)
if input.has_waves then nudge(input.id) end
-- The feed points at the draft's events rather than copy them: a large plan would flush it.
to_feed('plan', input.id, 'until', to_history(input.id, input.events))
return {input.id, input.digest}
