-- Reads the fields of a Task that scripts decide by. `task_fields` in ledger/fields.py writes most of them.
-- Every unfinished Task is in exactly one sorted set, that of its queue state. See ledger/queue_state.py.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/asleep.lua
--- @include ledger/lua/lib/partitions.lua

local HAS_SLOT = {runnable = true, sent = true, leased = true, waiting = true}

local function sorted_set_of(task, queue_state)
  if queue_state == 'ready' or queue_state == 'runnable' then return key('plan', task.plan, task.partition .. queue_state) end
  if queue_state == 'sent' then return key(task.queue .. 'sent') end
  if queue_state == 'held' then return key('plan', task.plan, 'held') end
  if queue_state == 'blocked' then return key('waiters', task.tenant) end
  if queue_state == 'asleep' then return sleepers_key(task.plan, task.closure) end
  return key(queue_state)
end

-- Sets what follows from the stored fields of these names.
local function set_progress(task, phase, begun, used, deadline)
  task.phase = phase or 'stages'
  task.begun = begun == '1'
  task.fresh = used ~= '1'
  -- Only a stage that has begun has a deadline.
  task.in_stage = deadline and true
  -- The gates' looks go the way of rollbacks, so that no backlog of stages delays them.
  task.direction = (phase == 'rollback' or task.hook == 'gates') and UNDO or FORWARD
  task.partition = task.direction .. task.queue_prefix
  task.queue = queue_of(task.partition)
end

-- Returns the Task, or nil if its record is lost. The values of any further fields that are named follow it,
-- which spares a second read.
local function load_task(id, ...)
  local hash = key('task', id)
  local stored = call('HMGET', hash,
    'tenant', 'place', 'why', 'stage', 'ticket', 'token', 'phase', 'begun', 'used', 'deadline', 'queue', 'class',
    'hook', 'window', 'closure', ...)
  local tenant, queue_state, why, stage, epoch, token, phase, begun, used, deadline, queue_name, concurrency_key, hook,
    window, closure = unpack(stored)
  if not (tenant and queue_state) then return nil end

  local plan_id, position = string.match(id, '^(.*)%-(%d+)$')
  local task = {
    id = id, key = hash, plan = plan_id, position = tonumber(position), tenant = tenant,
    queue_state = queue_state, why = why or '', stage = tonumber(stage or 0), epoch = tonumber(epoch or 0), token = token,
    queue_name = queue_name or '', queue_prefix = queue_prefix_of(queue_name), concurrency_key = concurrency_key,
    -- The hook that the Task runs, or false. See domain/hook.py.
    hook = hook,
    -- The number of the tenant's window, or false; and the closure under which the Task last slept.
    window = window, closure = closure or '',
    -- These are set below. Naming them here makes Lua allocate the table once, at its full size.
    phase = false, begun = false, fresh = false, sorted_set = false,
  }
  set_progress(task, phase, begun, used, deadline)
  task.sorted_set = sorted_set_of(task, queue_state)
  return task, unpack(stored, #stored - select('#', ...) + 1)
end
