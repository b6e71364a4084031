-- Writes Tasks of format 1 in the current format.
-- Format 1 had an index of a tenant's changes for each scope. Their entries move to the tenant's one index.
-- Input: scope (the digest in the old index's key), tasks. Each has an id. One that could be read also has version
--   (as it was read) and fields (see write_task), and optionally subjects, secret_keys and step_state.
-- Result: the ids of the Tasks that were left out because they have changed since they were read.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/load_task.lua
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
  write_task(task, given.fields)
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
  end
end
return left_out
