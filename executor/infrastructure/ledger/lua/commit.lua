-- Writes a change to a Task with its events, the plan's counters and its next place, if the lease still holds.
-- Input: id, token, nonce, version (the one that was read), new_version, state, status, stage, deadline, events,
--   place, delay, why, needs_lock, starts_stage, outputs, step_state, journal_field, journal, cause, example,
--   result_key, result.
-- Result: 'lost', 'outdated', or {lease end, whether there is more to admit, whether the plan can end}.
local task = load_task(input.id)
if not task then return 'lost' end
local plan = key('plan', task.plan)
local stored = call('HMGET', task.key, 'nonce', 'version', 'deadline')
local ends = lease_end(task, input.token)

local function receipt()
  local more = call('EXISTS', key('admissible')) == 1 and room() > 0
  return {ends or 0, more and 1 or 0, call('SISMEMBER', key('unsettled'), task.plan)}
end

if stored[1] == input.nonce then return receipt() end
if not ends or (input.needs_lock and holder(task) ~= task.id) then return 'lost' end
if tonumber(stored[2]) ~= input.version then return 'outdated' end
if input.starts_stage and not load_plan(task.plan).running then return 'outdated' end

call('HSET', task.key, 'nonce', input.nonce, 'version', input.new_version, 'state', input.state,
  'status', input.status, 'stage', input.stage)
call('HDEL', task.key, 'newly_lost', 'rival', 'deadline', 'step_state')
if input.deadline then call('HSET', task.key, 'deadline', input.deadline) end
if input.step_state then call('HSET', task.key, 'step_state', input.step_state) end
if input.outputs then call('HSET', task.key, 'outputs', input.outputs) end
-- A step's first record wins, so a repeat does not take its own write for the value before.
if input.journal then call('HSETNX', task.key, input.journal_field, input.journal) end
record(task.plan, input.events)
if input.result then store_result(config.result_ttl) end

local in_stage = (input.deadline and 1 or 0) - (stored[3] and 1 or 0)
if in_stage ~= 0 then count(plan, 'in_stage', in_stage) end
if input.status ~= task.status then
  count(key('plan', task.plan, 'counts'), task.status, -1)
  count(key('plan', task.plan, 'counts'), input.status, 1)
  count(plan, 'moves', 1)
end
if input.cause then
  count(key('plan', task.plan, 'causes'), input.cause, 1)
  call('HSETNX', key('plan', task.plan, 'examples'), input.cause, input.example)
  if input.status == 'FAILED' then call('ZADD', key('dead'), now, task.id) end
end

if input.place == 'leased' then
  ends = renew_lease(task, ends) or ends
  return receipt()
end

call('HDEL', task.key, 'token', 'losses')
move(task, input.place, input.place == 'ready' and task.position or now + input.delay, input.why)
-- A paused Task keeps its lock. One that has touched nothing need not.
if input.place == 'ended' or input.status == 'PENDING' then release_lock(task) end
if input.place == 'ended' then
  local ended = call('HGET', key('plan', task.plan, 'places'), 'ended:')
  if ended == call('HGET', plan, 'total') then call('SADD', key('unsettled'), task.plan) end
end
return receipt()
