-- Adds a chunk of Tasks to a draft.
-- Input: id, position (the first Task's), tasks ({id, tenant, state, counters, queue, class} each), phase, events.
-- Result: 'ok', or 'gone' if the draft was given up for abandoned, or a failover has lost an earlier chunk.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/partitions.lua

local plan = key('plan', input.id)
local stored = call('HMGET', plan, 'phase', 'stored', 'serial')
if stored[1] ~= 'draft' or tonumber(stored[2]) < input.position then return 'gone' end
if tonumber(stored[2]) > input.position then return 'ok' end

local added, entry = {}, to_history(input.id, input.events)
for index, task in ipairs(input.tasks) do
  local hash, partition, order = key('task', task[1]), queue_prefix_of(task[5]), input.position + index - 1
  call('HSET', hash, 'tenant', task[2], 'state', task[3], 'counters', task[4], 'version', 1, 'phase', input.phase,
    'place', 'ready', 'entries', entry)
  if task[5] ~= '' then call('HSET', hash, 'queue', task[5]) end
  if task[6] ~= '' then
    call('HSET', hash, 'class', task[6])
    add_to_tree({id = task[1], plan = input.id, partition = partition, concurrency_key = task[6]}, order)
  end
  for counter in string.gmatch(task[4], '%S+') do added[counter] = (added[counter] or 0) + 1 end
  call('ZADD', key('plan', input.id, partition .. 'ready'), order, task[1])
  call('ZADD', key('tenant', task[2]), stored[3], task[1])
end
count(plan, 'stored', #input.tasks)
for counter, number in pairs(added) do count(key('plan', input.id, 'counts'), counter, number) end
count(key('plan', input.id, 'places'), 'ready:', #input.tasks)
call('ZADD', key('sweeps'), now + config.lease, input.id)
return 'ok'
