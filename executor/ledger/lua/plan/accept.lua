-- Makes a draft live, unless another plan has its idempotency key.
-- Input: id, name, key, digest, fields, events, total, is_dirty (it has a wave, a hook or a window to see to), weight,
--   ceilings (the most that each sum in `unfinished` may be without this plan),
--   refused (the key of the plan's earlier refusals),
--   request (optional: the `id` and the `applied` key of the Celery request that asks for this).
-- Result: one of
--   {'accepted', id, digest}   of this plan, or of the earlier one that has the key
--   {'no_room', sums}          if one of the sums, which come as JSON, is above its ceiling
--   {'gone'}                   if the draft was swept, lacks Tasks, or belongs to a request that has been answered
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/feed.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/listing.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/serial.lua

local hash = key('plan', input.id)
local phase = call('HGET', hash, 'phase')
if phase == 'live' then return {'accepted', input.id, input.digest} end

local earlier_id = input.key and call('GET', key('key', input.key))
if earlier_id and call('EXISTS', key('plan', earlier_id)) == 1 then
  if phase then call('ZADD', key('sweeps'), now, input.id) end
  return {'accepted', earlier_id, call('HGET', key('plan', earlier_id), 'digest')}
end
if phase ~= 'draft' or tonumber(call('HGET', hash, 'stored')) < input.total then return {'gone'} end
-- The sender has been told that there is no plan, so a worker that wakes late must not make one.
if input.request and call('EXISTS', key('request', input.request.id)) == 0 then return {'gone'} end

local sums, too_high = {}, false
for field, ceiling in pairs(input.ceilings) do
  sums[field] = tonumber(call('HGET', key('unfinished'), field) or 0)
  too_high = too_high or sums[field] > ceiling
end
if too_high then
  call('ZADD', key('sweeps'), now, input.id)
  return {'no_room', cjson.encode(sums)}
end

call('DEL', key('refused', input.refused))
call('HSET', hash, 'name', input.name, 'weight', input.weight, 'order', serial(), unpack(input.fields))
if input.key then call('SET', key('key', input.key), input.id) end
if input.request then call('HSET', input.request.applied, 'plan', input.id) end
call('ZREM', key('sweeps'), input.id)
list_plan(input.id)
join_run_queues(load_plan(input.id))
if input.is_dirty then mark_dirty(input.id) end
-- The feed only points at the draft's events, because those of a large plan would push all others out of it.
local entry = to_history(input.id, input.events)
to_feed('plan', input.id, 'until', entry, 'trace', call('HGET', hash, 'trace_id'))
return {'accepted', input.id, input.digest}
