-- Adds a chunk of Tasks to a draft.
-- Input: id, position (the first Task's), tasks ({id, tenant, state} each), status, events.
-- Result: 'ok', or 'gone' if the draft was given up for abandoned.
local plan = key('plan', input.id)
local stored = call('HMGET', plan, 'phase', 'stored', 'serial')
if stored[1] ~= 'draft' then return 'gone' end
if tonumber(stored[2]) > input.position then return 'ok' end

for index, task in ipairs(input.tasks) do
  call('HSET', key('task', task[1]),
    'tenant', task[2], 'state', task[3], 'version', 1, 'status', input.status, 'place', 'ready')
  call('ZADD', key('plan', input.id, 'ready'), input.position + index - 1, task[1])
  call('ZADD', key('tenant', task[2]), stored[3], task[1])
end
count(plan, 'stored', #input.tasks)
count(key('plan', input.id, 'counts'), input.status, #input.tasks)
count(key('plan', input.id, 'places'), 'ready:', #input.tasks)
call('ZADD', key('sweeps'), now + config.lease, input.id)
to_history(input.id, input.events)
return 'ok'
