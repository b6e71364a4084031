-- Writes what Python has decided about a Task or a plan.

-- Notes whether a failure budget has been passed, so that the very next admission knows.
local function judge_budgets(plan_id)
  local plan, over = key('plan', plan_id), false
  for counter, budget in pairs(cjson.decode(call('HGET', plan, 'budgets'))) do
    over = over or tonumber(call('HGET', key('plan', plan_id, 'counts'), counter) or 0) > budget
  end
  if over and call('HSETNX', plan, 'halted', 1) == 1 then nudge(plan_id) end
  if not over and call('HDEL', plan, 'halted') == 1 then offer_slots(load_plan(plan_id)) end
end

local function recount(task, before, after)
  local steps, failures = {}, false
  for counter in string.gmatch(before, '%S+') do steps[counter] = -1 end
  for counter in string.gmatch(after, '%S+') do steps[counter] = (steps[counter] or 0) + 1 end
  for counter, by in pairs(steps) do
    if by ~= 0 then count(key('plan', task.plan, 'counts'), counter, by) end
    failures = failures or (by ~= 0 and counter == 'failed')
  end
  call('HINCRBY', key('plan', task.plan), 'moves', 1)
  if failures then judge_budgets(task.plan) end
end

local function example_of(task, cause)
  return cause .. string.format('%06d', task.position)
end

local function file_cause(task, cause, by)
  if not cause then return end
  count(key('plan', task.plan, 'causes'), cause, by)
  local member = example_of(task, cause)
  if by > 0 then
    call('ZADD', key('plan', task.plan, 'examples'), 0, member)
  else
    call('ZREM', key('plan', task.plan, 'examples'), member)
  end
end

-- Each Task that has changed this tenant and has not been undone, scored by when it last did.
local function changes(tenant)
  return key('changed', tenant)
end

-- Notes that the Task is about to act on these subjects, which are digests with spaces between them.
local function note_change(task, subjects)
  local took, earlier = serial(), call('HGET', task.key, 'subjects') or ' '
  if subjects ~= '' and not string.find(earlier, ' ' .. subjects .. ' ', 1, true) then earlier = earlier .. subjects .. ' ' end
  call('HSET', task.key, 'took', took, 'subjects', earlier)
  call('HSETNX', task.key, 'first_took', took)
  call('ZADD', changes(task.tenant), took, task.id)
end

-- change: version, state, counters, stage, phase, begun, used, events; and if they apply, deadline, stop, force,
--   cause, example, dead, undone, measures. Further fields may follow, as `store` takes them.
local function write_task(task, change, ...)
  local before = call('HMGET', task.key, 'counters', 'cause', 'dead', 'entries')
  local entry = record(task.plan, change.events)
  store(task.key, {
    'version', change.version, 'state', change.state, 'counters', change.counters, 'stage', change.stage,
    'phase', change.phase, 'begun', change.begun, 'used', change.used,
    'entries', entry and (before[4] or '') .. ' ' .. entry or before[4],
    'deadline', change.deadline or false, 'stop', change.stop or false, 'force', change.force or false,
    'dead', change.dead or false, 'cause', change.cause or false, 'example', change.example or false, ...
  })
  set_course(task, change.phase, change.begun, change.used, change.deadline)
  measure(change.measures)
  if change.dead and not before[3] then measure({dead_letters = 1}) end

  if before[1] ~= change.counters then recount(task, before[1] or '', change.counters) end
  if before[2] ~= (change.cause or false) then
    file_cause(task, before[2], -1)
    file_cause(task, change.cause, 1)
  end
  if change.dead then call('ZADD', key('dead'), 0, task.id) elseif before[3] then call('ZREM', key('dead'), task.id) end
  if change.undone and call('HDEL', task.key, 'first_took', 'subjects') > 0 then call('ZREM', changes(task.tenant), task.id) end
end

-- Moves a Task that no worker has any longer. One that has begun keeps its tenant, even while it is paused.
local function put(task, place, delay, why)
  call('HDEL', task.key, 'token', 'losses', 'newly_lost', 'rival')
  move(task, place, now + delay, why)
  if place == 'ended' then
    call('HSET', key('plan', task.plan), 'last_end', now)
    if call('HEXISTS', task.key, 'took') == 0 then call('HSET', task.key, 'took', serial()) end
  end
  if place == 'ended' or not (task.begun or task.track == UNDO) then release_lock(task) end
end

-- The checkpoints that a plan's Tasks saved until then have expired.
local function stale_at(plan_id)
  local stored = call('HMGET', key('plan', plan_id), 'stale_at', 'stale_next')
  return tonumber(stored[2] and now >= tonumber(stored[2]) and stored[2] or stored[1] or 0)
end

-- Input: id, fields, events, ended; with result_key and result if this ends the plan.
local function write_plan()
  local plan = key('plan', input.id)
  -- An ACL may deny the result's key. A plan then does not reopen, as its old result would stand; but it still ends.
  if not input.ended and call('HEXISTS', plan, 'drop_at') == 1 then call('DEL', input.result_key) end
  call('HSET', plan, unpack(input.fields))
  record(input.id, input.events)
  judge_budgets(input.id)
  take_census(input.id)
  withdraw(load_plan(input.id))
  if input.result then
    local expiry = now + math.min(config.checkpoint_ttl, config.projection_ttl)
    call('HSET', plan, 'drop_at', now + config.projection_ttl, 'stale_next', expiry)
    call('ZADD', key('sweeps'), expiry, input.id)
    call('ZREM', key('due'), input.id)
    store_result(config.projection_ttl)
  elseif not input.ended then
    -- If it had ended, its retention stops. The checkpoints that have expired stay so.
    call('HSET', plan, 'stale_at', stale_at(input.id))
    if call('HDEL', plan, 'drop_at', 'stale_next', 'swept') > 0 then call('ZREM', key('sweeps'), input.id) end
    offer_slots(load_plan(input.id))
    nudge(input.id)
  end
end

local function list_plan(id)
  local name, order = unpack(call('HMGET', key('plan', id), 'name', 'order'))
  call('HSET', key('plan', id), 'phase', 'live')
  call('ZADD', key('plans'), order, id)
  call('ZADD', key('ids'), 0, id)
  call('ZADD', key('name', name), order, id)
  take_census(id)
end

-- The plan goes out of sight at once, so that nobody sees half of it.
local function hide_plan(id, phase)
  local name = call('HGET', key('plan', id), 'name')
  for _, index in ipairs({'plans', 'ids', 'due'}) do call('ZREM', key(index), id) end
  if name then call('ZREM', key('name', name), id) end
  call('SREM', key('drifted'), id)
  withdraw(load_plan(id))
  call('HSET', key('plan', id), 'phase', phase)
  call('HDEL', key('plan', id), 'swept')
  take_census(id)
end
