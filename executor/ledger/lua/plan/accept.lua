-- Makes a draft real, unless another plan has its idempotency key.
-- Input: id, name, key, digest, fields, events, total, has_waves, weight, ceilings (the most that each sum in `unfinished`
--   may be without this plan), refused (the key of its earlier refusals), request (optional; the id and the `applied`
--   key of the Celery request that asks for this).
-- Result: {id, digest} of the plan that stands; {the sums}, if one is too high; or 'gone' if the draft was given up,
--   lacks Tasks, or belongs to a request that has been answered.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/feed.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/listing.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/serial.lua

local plan = key('plan', input.id)
local phase = call('HGET', plan, 'phase')
if phase == 'live' then return {input.id, input.digest} end

local earlier = input.key and call('GET', key('key', input.key))
if earlier and call('EXISTS', key('plan', earlier)) == 1 then
  if phase then call('ZADD', key('sweeps'), now, input.id) end
  return {earlier, call('HGET', key('plan', earlier), 'digest')}
end
if phase ~= 'draft' or tonumber(call('HGET', plan, 'stored')) < input.total then return 'gone' end
-- The sender has been told that there is no plan, so a worker that wakes late must not make one.
if input.request and call('EXISTS', key('request', input.request.id)) == 0 then return 'gone' end

local sums, too_high = {}, false
for field, most in pairs(input.ceilings) do
  sums[field] = tonumber(call('HGET', key('unfinished'), field) or 0)
  too_high = too_high or sums[field] > most
end
if too_high then
  call('ZADD', key('sweeps'), now, input.id)
  return {cjson.encode(sums)}
end

call('DEL', key('refused', input.refused))
call('HSET', plan, 'name', input.name, 'weight', input.weight, 'order', serial(), unpack(input.fields))
if input.key then call('SET', key('key', input.key), input.id) end
if input.request then call('HSET', input.request.applied, 'plan', input.id) end
call('ZREM', key('sweeps'), input.id)
list_plan(input.id)
join_run_queues(load_plan(input.id))
if input.has_waves then mark_dirty(input.id) end
-- The feed points at the draft's events rather than copy them: a large plan would flush it.
to_feed('plan', input.id, 'until', to_history(input.id, input.events), 'trace', call('HGET', plan, 'trace_id'))
return {input.id, input.digest}
