-- Stores what Python has decided about a Task, with its events and its plan's counters.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/budgets.lua
--- @include ledger/lua/lib/causes.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/note_standing.lua
--- @include ledger/lua/lib/store.lua

-- `before` and `after` name the plan's counters to which the Task adds one, with spaces between them.
-- Returns whether the number of failures has changed.
local function recount(task, before, after)
  local differences = {}
  for counter in string.gmatch(before, '%S+') do differences[counter] = -1 end
  for counter in string.gmatch(after, '%S+') do differences[counter] = (differences[counter] or 0) + 1 end
  for counter, by in pairs(differences) do
    if by ~= 0 then count(key('plan', task.plan, 'counts'), counter, by) end
  end
  call('HINCRBY', key('plan', task.plan), 'moves', 1)
  return (differences.failed or 0) ~= 0
end

-- `fields` has version, state, counters, stage, phase, begun and used. Where they apply, it also has events,
-- deadline, stop, force, cause, example, dead, undone, standing and measures.
-- See `task_fields` in ledger/fields.py. Further fields may follow, as `store` takes them.
local function write_task(task, fields, ...)
  local old_counters, old_cause, was_dead, entries, old_standing =
    unpack(call('HMGET', task.key, 'counters', 'cause', 'dead', 'entries', 'standing'))
  local standing = fields.standing and fields.standing.standing or false
  if standing ~= old_standing then note_standing(task, fields.standing or {at = now}) end
  local entry = record_events(task.plan, fields.events)
  if entry then entries = entries and entries .. ' ' .. entry or entry end
  store(task.key, {
    'version', fields.version, 'state', fields.state, 'counters', fields.counters, 'stage', fields.stage,
    'phase', fields.phase, 'begun', fields.begun, 'used', fields.used, 'entries', entries,
    'deadline', fields.deadline or false, 'stop', fields.stop or false, 'force', fields.force or false,
    'dead', fields.dead or false, 'cause', fields.cause or false, 'example', fields.example or false,
    'standing', standing, ...
  })
  set_progress(task, fields.phase, fields.begun, fields.used, fields.deadline)
  measure(fields.measures)
  if fields.dead and not was_dead then measure({dead_letters = 1}) end

  local failures_changed = old_counters ~= fields.counters and recount(task, old_counters or '', fields.counters)
  if old_cause ~= (fields.cause or false) then
    count_cause(task, old_cause, -1)
    count_cause(task, fields.cause, 1)
  end
  if fields.dead then
    call('ZADD', key('dead'), 0, task.id)
  elseif was_dead then
    call('ZREM', key('dead'), task.id)
  end
  if fields.undone and call('HDEL', task.key, 'first_took', 'subjects') > 0 then
    call('ZREM', changes(task.tenant), task.id)
  end
  if failures_changed then check_budgets(task.plan) end
end
