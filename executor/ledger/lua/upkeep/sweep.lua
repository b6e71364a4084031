-- Deletes one chunk of what is past its time. For a plan that is due, that is one of these:
--   everything    of an abandoned draft, or of a plan whose retention has ended
--   the contents  of an archived plan. A little of each Task stays until the retention ends, so that the plan keeps
--                 its idempotency key, still supersedes earlier plans, and shows in its tenants' histories.
--   the outputs   of an ended plan, whose checkpoints have expired
-- Input: id (optional: sweep only this plan).
-- Result: 1, or 0 if nothing is due.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/asleep.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/drop_journal.lua
--- @include ledger/lua/lib/forget_groups.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/listing.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/store.lua

local DAY = 86400000
local PLAN_PARTS = {
  'change', 'events', 'counts', 'places', 'causes', 'examples', 'held', 'groups', 'batches', 'confirmations', 'logs',
  'asleep', 'openings',
}

local id = input.id or due(key('sweeps'), now, 1)[1]
local due_at = id and call('ZSCORE', key('sweeps'), id)
if not due_at or tonumber(due_at) > now then return 0 end

local hash = key('plan', id)
local phase, total, hook_runs, swept, drop_at, idempotency_key, keep_outputs =
  unpack(call('HMGET', hash, 'phase', 'stored', 'hook_runs', 'swept', 'drop_at', 'key', 'keep_outputs'))
if not phase then return call('ZREM', key('sweeps'), id) end
total, swept, drop_at = tonumber(total), tonumber(swept or 0), tonumber(drop_at or 0)
local deletes_everything = phase == 'sweeping' or now >= drop_at
local deletes_contents = deletes_everything or phase == 'archived'
-- The hooks' Tasks follow the tenants'. They keep their outputs, which a tenant's retry may read.
if deletes_contents then total = total + tonumber(hook_runs or 0) end

local function has_unfinished_predecessor()
  local name, order = unpack(call('HMGET', hash, 'name', 'order'))
  for _, older in ipairs(call('ZRANGEBYSCORE', key('name', name), '-inf', '(' .. order, 'LIMIT', 0, CHUNK)) do
    if call('HGET', key('plan', older), 'ended_as') == '' then return true end
  end
  return false
end

-- In `tenants`, one that has had a version has the score 1, and stays until it is forgotten.
local function unlist_task(tenant, task_id)
  call('ZREM', key('tenant', tenant), task_id)
  if call('EXISTS', key('tenant', tenant)) == 0 and tonumber(call('ZSCORE', key('tenants'), tenant) or 1) == 0 then
    call('ZREM', key('tenants'), tenant)
  end
end

local function delete_task(task_id)
  local task_hash = key('task', task_id)
  local tenant, queue_name, concurrency_key, subjects, counters, took, state =
    unpack(call('HMGET', task_hash, 'tenant', 'queue', 'class', 'subjects', 'counters', 'took', 'state'))
  if concurrency_key then forget_concurrency_key(id, queue_prefix_of(queue_name), concurrency_key) end
  call('ZREM', key('dead'), task_id)
  call('UNLINK', task_hash, key('log', task_id))
  drop_journal(task_id)
  if not tenant then return end
  if deletes_everything then
    call('ZREM', changes(tenant), task_id)
    unlist_task(tenant, task_id)
  else
    -- In a Task's state, this field comes before any of a user's data.
    local updated_at = state and string.match(state, '"updated_at":(%d+)') or false
    store(task_hash, {
      'tenant', tenant, 'subjects', subjects, 'queue', queue_name, 'counters', counters, 'took', took, 'updated_at', updated_at,
    })
  end
end

local function delete_plan_contents()
  for _, closure in ipairs(closures_with_sleepers(id)) do call('UNLINK', sleepers_key(id, closure)) end
  for _, part in ipairs(PLAN_PARTS) do call('UNLINK', key('plan', id, part)) end
  call('HDEL', hash, 'log_bytes')
  for _, partition in ipairs(partitions_of(load_plan(id))) do
    call('UNLINK', key('plan', id, partition .. 'ready'), prefix_key(id, partition, ''))
  end
end

-- While an older plan of the same name is unfinished, this one must stay to supersede it.
if deletes_everything and (phase == 'live' or phase == 'archived') and has_unfinished_predecessor() then
  call('ZADD', key('sweeps'), now + DAY, id)
  return 1
end

-- A restore that has stalled must write no more.
call('HDEL', hash, 'restorer')
if deletes_everything and phase ~= 'sweeping' then
  hide_plan(id, 'sweeping')
  if idempotency_key and call('GET', key('key', idempotency_key)) == id then call('DEL', key('key', idempotency_key)) end
  swept = 0
end

local stop = math.min(swept + CHUNK, total)
for position = swept, stop - 1 do
  local task_id = string.format('%s-%d', id, position)
  call('ZREM', key('renewals'), task_id)
  if deletes_contents then
    delete_task(task_id)
  elseif keep_outputs ~= '1' then
    call('HDEL', key('task', task_id), 'outputs', 'renewals', 'renew_every')
  end
end
if stop < total then
  call('HSET', hash, 'swept', stop)
  return 1
end

if deletes_contents then delete_plan_contents() end
if deletes_everything then
  call('UNLINK', hash, key('plan', id, 'marks'))
  call('ZREM', key('sweeps'), id)
  call('XTRIM', key('feed'), 'MINID', now - config.projection_ttl + 1)
else
  call('HDEL', hash, 'swept')
  call('ZADD', key('sweeps'), drop_at, id)
end
return 1
