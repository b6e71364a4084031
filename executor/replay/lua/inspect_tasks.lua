-- Reads Tasks as they are stored, with the indexes that list them, as of one entry of their plan's history.
-- Input: id, tasks ({id, tenant or false} each), fields. Result: nothing, or {entry, {{values, indexes}, ...}}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/causes.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/last_entry.lua
--- @include ledger/lua/lib/load_task.lua
--- @include replay/lua/lib/is_in_sorted_set.lua
--- @include replay/lua/lib/is_there.lua

if not is_there(input.id) then return {} end
local order = call('HGET', key('plan', input.id), 'serial')

local found = {}
for index, named in ipairs(input.tasks) do
  local id, hash, task = named[1], key('task', named[1]), load_task(named[1])
  local tenant, listed = named[2] or task and task.tenant or '', {}
  local function note(name, is) if is then listed[#listed + 1] = name end end
  local cause, first_took = unpack(call('HMGET', hash, 'cause', 'first_took'))
  note('dead', call('ZSCORE', key('dead'), id))
  note('tenant', order and tonumber(call('ZSCORE', key('tenant', tenant), id) or 0) == tonumber(order))
  note('lock', call('HGET', key('holders'), tenant) == id)
  note('changes', not first_took or call('ZSCORE', changes(tenant), id))
  note('examples', not cause or task and call('ZSCORE', key('plan', input.id, 'examples'), example_of(task, cause)))
  note('place', task and is_in_sorted_set(task))
  found[index] = {call('HMGET', hash, unpack(input.fields)), listed}
end
return {last_entry(input.id), found}
