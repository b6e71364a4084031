-- Writes a change to a Task with its events, the plan's counters and its next place, if the lease still holds.
-- Input: id, token, nonce, version (the one that was read), change (see write_task), place, delay, why, needs_lock,
--   starts_stage, changes_tenant, outputs, step_state, journal, amends_journal, renewal (step, terms, interval),
--   result_key, result.
-- Result: 'lost', 'outdated', or {lease end, whether there is more to admit, whether the plan needs a look}.
local task = load_task(input.id)
if not task then return 'lost' end
local stored = call('HMGET', task.key, 'nonce', 'version', 'renewals', 'renew_every')
local ends = lease_end(task, input.token)

local function receipt()
  local function more(track) return call('EXISTS', key(track .. 'admissible')) == 1 and room(track) > 0 end
  return {ends or 0, (more(FORWARD) or more(UNDO)) and 1 or 0, nudged[task.plan] and 1 or 0}
end

if stored[1] == input.nonce then return receipt() end
if not ends or (input.needs_lock and holder(task) ~= task.id) then return 'lost' end
if tonumber(stored[2]) ~= input.version then return 'outdated' end
if input.starts_stage and not may_start(task, load_plan(task.plan)) then return 'outdated' end

write_task(task, input.change)
call('HSET', task.key, 'nonce', input.nonce)
call('HDEL', task.key, 'newly_lost', 'rival', 'step_state')
if input.step_state then call('HSET', task.key, 'step_state', input.step_state) end
if input.outputs then call('HSET', task.key, 'outputs', input.outputs) end
if input.amends_journal then call('RPOP', key('journal', task.id)) end
if input.journal then call('RPUSH', key('journal', task.id), input.journal) end
if input.renewal then
  local renewals, every = cjson.decode(stored[3] or '{}'), math.min(tonumber(stored[4] or 1e15), input.renewal[3])
  renewals[input.renewal[1]] = input.renewal[2]
  call('HSET', task.key, 'renewals', cjson.encode(renewals), 'renew_every', every)
  call('ZADD', key('renewals'), 'LT', now + every, task.id)
elseif stored[3] then
  call('ZADD', key('renewals'), 'NX', now, task.id)
end
if input.changes_tenant then
  local took = serial()
  call('HSET', task.key, 'took', took)
  call('HSETNX', task.key, 'first_took', took)
  call('ZADD', changes(task), took, task.id)
end
if input.result then store_result(config.result_ttl) end

if input.place == 'leased' then
  ends = math.max(ends, renew_lease(task, ends) or 0)
else
  put(task, input.place, input.delay, input.why)
end
return receipt()
