-- Writes Tasks of format 1 in the current format.
-- Format 1 had an index of a tenant's changes for each scope. Their entries move to the tenant's one index.
-- Input: scope (the digest in the old index's key), tasks. Each has an id. One that could be read also has version
--   (as it was read) and fields (see write_task), and optionally subjects, secret_keys and step_state.
-- Result: the ids of the Tasks that were left out because they have changed since they were read.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/note_standing.lua
--- @include ledger/lua/lib/write_task.lua

local function move_to_one_index(task_id, tenant)
  local old_index = key('changes', input.scope, tenant)
  local order = call('ZSCORE', old_index, task_id)
  if not order then return end
  call('ZADD', changes(tenant), 'GT', order, task_id)
  call('ZREM', old_index, task_id)
end

local function upgrade(task, given)
  if given.subjects then call('HSETNX', task.key, 'subjects', given.subjects) end
  if given.step_state then call('HSET', task.key, 'step_state', given.step_state) end
  for _, subject in ipairs(given.secret_keys or {}) do call('SADD', key('secret_keys'), subject) end
  note_past_standing(task, given.fields.standing or {})
  write_task(task, given.fields)
end

-- Of an archived Task, format 1 kept only its tenant, and whether it has a change that was not undone. That change is
-- whole if its plan completed. Otherwise only a restore can tell.
local function upgrade_archived(task_id, tenant)
  local plan_id = string.match(task_id, '^(.*)%-')
  local phase, ended_as, plan_serial = unpack(call('HMGET', key('plan', plan_id), 'phase', 'ended_as', 'serial'))
  if phase ~= 'archived' then return end
  call('ZADD', key('tenant', tenant), plan_serial, task_id)
  local took = tonumber(call('ZSCORE', changes(tenant), task_id) or '')
  local standing = took and (ended_as == 'COMPLETED' and 'reached' or 'partial')
  note_past_standing({id = task_id, plan = plan_id, tenant = tenant, queue_name = ''}, {standing = standing, at = took})
end

local left_out = {}
for _, given in ipairs(input.tasks) do
  -- An archived Task still has its tenant, although load_task finds no Task.
  local tenant, version = unpack(call('HMGET', key('task', given.id), 'tenant', 'version'))
  if input.scope and tenant then move_to_one_index(given.id, tenant) end
  local task = given.fields and load_task(given.id)
  if task and tonumber(version) ~= given.version then
    left_out[#left_out + 1] = given.id
  elseif task then
    upgrade(task, given)
  elseif tenant and not version then
    upgrade_archived(given.id, tenant)
  end
end
return left_out
