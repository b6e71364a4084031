-- Shows a plan in the indexes, or hides it.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/store_blockers.lua
--- @include ledger/lua/lib/leave_run_queues.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/totals.lua

-- Makes a plan live, once it has been accepted, repaired or restored.
local function list_plan(id)
  local name, order = unpack(call('HMGET', key('plan', id), 'name', 'order'))
  call('HSET', key('plan', id), 'phase', 'live')
  call('ZADD', key('plans'), order, id)
  call('ZADD', key('ids'), 0, id)
  call('ZADD', key('name', name), order, id)
  call('ZREM', key('archived', name), id)
  update_totals(id)
  store_blockers(load_plan(id))
end

-- Hides a plan at once, so that nobody sees half of it while it is swept. `phase` is 'archived' or 'sweeping'.
local function hide_plan(id, phase)
  local name, order = unpack(call('HMGET', key('plan', id), 'name', 'order'))
  for _, index in ipairs({'plans', 'ids', 'due', 'alarms'}) do call('ZREM', key(index), id) end
  if name then
    for _, index in ipairs({'name', 'archived'}) do call('ZREM', key(index, name), id) end
    if phase == 'archived' then call('ZADD', key('archived', name), order, id) end
  end
  call('SREM', key('drifted'), id)
  leave_run_queues(load_plan(id))
  call('HSET', key('plan', id), 'phase', phase)
  call('HDEL', key('plan', id), 'swept')
  update_totals(id)
end
