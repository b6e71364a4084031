-- Reads Tasks as they are stored, with the last entry of their plan's history at this moment.
-- Input: id (the plan's), tasks (each with id, and tenant: false to trust the stored one), fields (those to read).
-- Result: {last entry, {{the fields' values, the indexes that list the Task}, ...}}; or {}, if the plan is gone.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/causes.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/last_entry.lua
--- @include ledger/lua/lib/load_task.lua
--- @include replay/lua/lib/is_in_sorted_set.lua
--- @include replay/lua/lib/is_there.lua

if not is_there(input.id) then return {} end
local plan_serial = call('HGET', key('plan', input.id), 'serial')

-- `changes` and `examples` also count as listing a Task that does not belong in them.
local function indexes_of(id, known_tenant)
  local task = load_task(id)
  local tenant = known_tenant or (task and task.tenant) or ''
  local cause, first_took = unpack(call('HMGET', key('task', id), 'cause', 'first_took'))
  local indexes = {}
  local function note(index, is_listed)
    if is_listed then indexes[#indexes + 1] = index end
  end
  note('dead', call('ZSCORE', key('dead'), id))
  note('tenant', plan_serial and tonumber(call('ZSCORE', key('tenant', tenant), id) or 0) == tonumber(plan_serial))
  note('lock', call('HGET', key('holders'), tenant) == id)
  note('changes', not first_took or call('ZSCORE', changes(tenant), id))
  note('examples', not cause or (task and call('ZSCORE', key('plan', input.id, 'examples'), example_of(task, cause))))
  note('place', task and is_in_sorted_set(task))
  return indexes
end

local found = {}
for position, wanted in ipairs(input.tasks) do
  local values = call('HMGET', key('task', wanted.id), unpack(input.fields))
  found[position] = {values, indexes_of(wanted.id, wanted.tenant)}
end
return {last_entry(input.id), found}
