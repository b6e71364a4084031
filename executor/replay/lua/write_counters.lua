-- Ends a repair or a restore: writes the plan's counters, counts its queue states anew, and lists the plan.
-- Input: id, entry or restorer (see guard.lua), queues, counts and causes (maps), total, ended (how many Tasks have
--   ended), in_flight (the ids of the Tasks that may hold a slot), has_ended (whether the plan has).
-- Result: 'ok'; or 'outdated', also if the queue states do not add up to `total`.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/budgets.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/listing.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include replay/lua/lib/guard.lua
--- @include replay/lua/lib/sorted_set_sizes.lua

local id, plan = input.id, key('plan', input.id)
-- This call was sent twice, and has ended the restore already.
if input.restorer and call('HGET', plan, 'restored_by') == input.restorer then return 'ok' end
if not may_write() then return 'outdated' end

local queue_states, counted = {['ended:'] = input.ended}, input.ended
for queue_state, size in pairs(sorted_set_sizes(id, input.queues)) do
  queue_states[queue_state .. ':'] = size
  counted = counted + size
end
local groups, in_flight = {}, 0
for _, task_id in ipairs(input.in_flight) do
  local task = load_task(task_id)
  if task and HAS_SLOT[task.queue_state] then
    local field = task.queue_state .. ':' .. task.why
    queue_states[field] = (queue_states[field] or 0) + 1
    in_flight = in_flight + 1
    for group in string.gmatch(task.concurrency_key or '', '%S+') do groups[group] = (groups[group] or 0) + 1 end
  end
end
if counted + in_flight ~= input.total then return 'outdated' end

for part, numbers in pairs({counts = input.counts, causes = input.causes, places = queue_states, groups = groups}) do
  call('DEL', key('plan', id, part))
  for field, number in pairs(numbers) do count(key('plan', id, part), field, number) end
end
call('HSET', plan, 'in_flight', in_flight)
call('HINCRBY', plan, 'moves', 1)
if input.restorer then
  call('HDEL', plan, 'restorer', 'file', 'archived_at', 'drop_at')
  call('HSET', plan, 'restored_by', input.restorer)
end
local idempotency_key = call('HGET', plan, 'key')
if idempotency_key ~= '' then call('SET', key('key', idempotency_key), id, 'NX') end
list_plan(id)
check_budgets(id)

if input.has_ended then
  -- A repaired plan keeps its retention. That of a restored plan starts now.
  if call('HSETNX', plan, 'drop_at', now + config.projection_ttl) == 1 then
    local checkpoints_expire = tonumber(call('HGET', plan, 'stale_next') or now + config.checkpoint_ttl)
    call('ZADD', key('sweeps'), math.min(checkpoints_expire, now + config.projection_ttl), id)
  end
  return 'ok'
end
-- A cancel or rollback may have skipped a damaged Task, so its scan of the Tasks starts again.
call('HDEL', plan, 'scan')
-- The openings of its windows are not in its events. Advancing the plan stores them anew.
call('UNLINK', key('plan', id, 'openings'))
join_run_queues(load_plan(id))
mark_dirty(id)
return 'ok'
