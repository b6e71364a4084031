-- Writes Tasks of format 1 in the current one, and moves their changes to the tenants' one index.
-- Input: scope (the digest in the old index's key), tasks: id; and for one that can be read, version (the one that was
--   read), change (see write_task), and optionally subjects, secret_keys and step_state.
-- Result: the ids of those that were left out because they have changed.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/write_task.lua

local left_out = {}
for _, given in ipairs(input.tasks) do
  local task = load_task(given.id)
  local tenant, version = unpack(call('HMGET', key('task', given.id), 'tenant', 'version'))
  local old_index = input.scope and tenant and key('changes', input.scope, tenant)
  local took = old_index and call('ZSCORE', old_index, given.id)
  if took then
    call('ZADD', changes(tenant), 'GT', took, given.id)
    call('ZREM', old_index, given.id)
  end
  if task and given.change and tonumber(version) ~= given.version then
    left_out[#left_out + 1] = given.id
  elseif task and given.change then
    if given.subjects then call('HSETNX', task.key, 'subjects', given.subjects) end
    if given.step_state then call('HSET', task.key, 'step_state', given.step_state) end
    for _, subject in ipairs(given.secret_keys or {}) do call('SADD', key('secret_keys'), subject) end
    write_task(task, given.change)
  end
end
return left_out
