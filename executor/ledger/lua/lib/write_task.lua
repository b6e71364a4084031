-- Writes what Python has decided about a Task.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/budgets.lua
--- @include ledger/lua/lib/causes.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/store.lua

local function recount(task, before, after)
  local steps, failures = {}, false
  for counter in string.gmatch(before, '%S+') do steps[counter] = -1 end
  for counter in string.gmatch(after, '%S+') do steps[counter] = (steps[counter] or 0) + 1 end
  for counter, by in pairs(steps) do
    if by ~= 0 then count(key('plan', task.plan, 'counts'), counter, by) end
    failures = failures or (by ~= 0 and counter == 'failed')
  end
  call('HINCRBY', key('plan', task.plan), 'moves', 1)
  if failures then check_budgets(task.plan) end
end

-- change: version, state, counters, stage, phase, begun, used, events; and if they apply, deadline, stop, force,
--   cause, example, dead, undone, measures. Further fields may follow, as `store` takes them.
local function write_task(task, change, ...)
  local before = call('HMGET', task.key, 'counters', 'cause', 'dead', 'entries')
  local entry = record_events(task.plan, change.events)
  store(task.key, {
    'version', change.version, 'state', change.state, 'counters', change.counters, 'stage', change.stage,
    'phase', change.phase, 'begun', change.begun, 'used', change.used,
    'entries', entry and (before[4] or '') .. ' ' .. entry or before[4],
    'deadline', change.deadline or false, 'stop', change.stop or false, 'force', change.force or false,
    'dead', change.dead or false, 'cause', change.cause or false, 'example', change.example or false, ...
  })
  set_progress(task, change.phase, change.begun, change.used, change.deadline)
  measure(change.measures)
  if change.dead and not before[3] then measure({dead_letters = 1}) end

  if before[1] ~= change.counters then recount(task, before[1] or '', change.counters) end
  if before[2] ~= (change.cause or false) then
    count_cause(task, before[2], -1)
    count_cause(task, change.cause, 1)
  end
  if change.dead then call('ZADD', key('dead'), 0, task.id) elseif before[3] then call('ZREM', key('dead'), task.id) end
  if change.undone and call('HDEL', task.key, 'first_took', 'subjects') > 0 then call('ZREM', changes(task.tenant), task.id) end
end
