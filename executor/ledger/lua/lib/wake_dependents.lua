-- Wakes the Tasks that sleep until their tenant has a version which they require. A worker then looks at them again.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua

-- Any that are left over wake when the plans that they wait for end.
local function wake_dependents(tenant)
  for _, id in ipairs(call('SRANDMEMBER', key('dependents', tenant), CHUNK)) do
    local task = load_task(id)
    call('SREM', key('dependents', tenant), id)
    if task and task.queue_state == 'asleep' then move(task, 'ready') end
  end
end
