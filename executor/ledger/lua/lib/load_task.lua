-- Reads the fields of a Task that scripts decide by.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

-- Every unfinished Task stands in exactly one sorted set, its place. Its place says whether it has a slot.
local HAS_SLOT = {runnable = true, sent = true, leased = true, waiting = true}

local function shelf(task, place)
  if place == 'ready' or place == 'runnable' then return key('plan', task.plan, task.lane .. place) end
  if place == 'held' then return key('plan', task.plan, place) end
  if place == 'blocked' then return key('waiters', task.tenant) end
  return key(place == 'sent' and task.queue .. place or place)
end

local function set_course(task, phase, begun, used, deadline)
  task.phase, task.begun, task.fresh, task.in_stage = phase or 'stages', begun == '1', used ~= '1', deadline and true
  task.track = phase == 'rollback' and UNDO or FORWARD
  task.lane = task.track .. task.route
  task.queue = queue_of(task.lane)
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
    tenant = stored[1], place = stored[2], why = stored[3] or '',
    stage = tonumber(stored[4] or 0), ticket = tonumber(stored[5] or 0), token = stored[6],
    queue_name = stored[11] or '', route = route_of(stored[11]), class = stored[12],
    -- Named here so that the table is made at its full size.
    phase = false, begun = false, fresh = false, shelf = false,
  }
  set_course(task, stored[7], stored[8], stored[9], stored[10])
  task.shelf = shelf(task, task.place)
  return task, unpack(stored, 13)
end
