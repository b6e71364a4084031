-- Reads the fields of a Task that scripts decide by.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

-- Every unfinished Task stands in exactly one sorted set, its place. Its place says whether it has a slot.
local HAS_SLOT = {runnable = true, sent = true, leased = true, waiting = true}

local function sorted_set_of(task, queue_state)
  if queue_state == 'ready' or queue_state == 'runnable' then return key('plan', task.plan, task.partition .. queue_state) end
  if queue_state == 'held' then return key('plan', task.plan, queue_state) end
  if queue_state == 'blocked' then return key('waiters', task.tenant) end
  return key(queue_state == 'sent' and task.queue .. queue_state or queue_state)
end

local function set_progress(task, phase, begun, used, deadline)
  task.phase, task.begun, task.fresh, task.in_stage = phase or 'stages', begun == '1', used ~= '1', deadline and true
  task.direction = phase == 'rollback' and UNDO or FORWARD
  task.partition = task.direction .. task.queue_prefix
  task.queue = queue_of(task.partition)
end

-- Further fields that are named come back beside the Task, which spares a second read.
local function load_task(id, ...)
  local hash = key('task', id)
  local stored = call('HMGET', hash,
    'tenant', 'place', 'why', 'stage', 'ticket', 'token', 'phase', 'begun', 'used', 'deadline', 'queue', 'class', ...)
  if not (stored[1] and stored[2]) then return nil end
  local plan, position = string.match(id, '^(.*)%-(%d+)$')
  local task = {
    id = id, key = hash, plan = plan, position = tonumber(position),
    tenant = stored[1], queue_state = stored[2], why = stored[3] or '',
    stage = tonumber(stored[4] or 0), epoch = tonumber(stored[5] or 0), token = stored[6],
    queue_name = stored[11] or '', queue_prefix = queue_prefix_of(stored[11]), concurrency_key = stored[12],
    -- Named here so that the table is made at its full size.
    phase = false, begun = false, fresh = false, sorted_set = false,
  }
  set_progress(task, stored[7], stored[8], stored[9], stored[10])
  task.sorted_set = sorted_set_of(task, task.queue_state)
  return task, unpack(stored, 13)
end
