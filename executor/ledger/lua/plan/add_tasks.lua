-- Adds a chunk of Tasks to a draft.
-- Input: id, position (the first Task's), phase, events,
--   tasks ({id, tenant, state, counters, queue name, concurrency key, window} each).
-- A Task with a window begins asleep, so that admission never has to search past those whose windows are closed.
-- Result: 'ok'; or 'gone' if the draft was swept as abandoned, or a failover has lost an earlier chunk.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/asleep.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/partitions.lua

local hash = key('plan', input.id)
local phase, stored_tasks, plan_serial = unpack(call('HMGET', hash, 'phase', 'stored', 'serial'))
if phase ~= 'draft' or tonumber(stored_tasks) < input.position then return 'gone' end
-- This chunk has been sent twice.
if tonumber(stored_tasks) > input.position then return 'ok' end

local added, queue_states, tenants, entry = {}, {}, {}, to_history(input.id, input.events)
for index, given in ipairs(input.tasks) do
  local id, tenant, state, counters, queue_name, concurrency_key, window = unpack(given)
  local queue_state = window == '' and 'ready' or 'asleep'
  local task_hash, partition, position = key('task', id), queue_prefix_of(queue_name), input.position + index - 1
  call('HSET', task_hash, 'tenant', tenant, 'state', state, 'counters', counters, 'version', 1, 'phase', input.phase,
    'place', queue_state, 'entries', entry)
  if queue_name ~= '' then call('HSET', task_hash, 'queue', queue_name) end
  if concurrency_key ~= '' then call('HSET', task_hash, 'class', concurrency_key) end
  if queue_state == 'asleep' then
    call('HSET', task_hash, 'window', window, 'closure', 'window:' .. window)
    add_sleeper(input.id, 'window:' .. window, position, id)
  else
    call('ZADD', key('plan', input.id, partition .. 'ready'), position, id)
    if concurrency_key ~= '' then
      add_to_tree({id = id, plan = input.id, partition = partition, concurrency_key = concurrency_key}, position)
    end
  end
  queue_states[queue_state] = (queue_states[queue_state] or 0) + 1
  for counter in string.gmatch(counters, '%S+') do added[counter] = (added[counter] or 0) + 1 end
  call('ZADD', key('tenant', tenant), plan_serial, id)
  tenants[2 * index - 1], tenants[2 * index] = '0', tenant
end
call('ZADD', key('tenants'), 'NX', unpack(tenants))
count(hash, 'stored', #input.tasks)
for counter, number in pairs(added) do count(key('plan', input.id, 'counts'), counter, number) end
for queue_state, number in pairs(queue_states) do count(key('plan', input.id, 'places'), queue_state .. ':', number) end
call('ZADD', key('sweeps'), now + config.lease, input.id)
return 'ok'
