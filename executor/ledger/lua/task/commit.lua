-- Writes a change to a Task with its events, the plan's counters and its next place, if the lease still holds.
-- Input: id, token, nonce, version (the one that was read), change (see write_task), place, delay, why, needs_lock,
--   starts_stage, subjects, secret_keys, needs_confirming, outputs, step_state, journal, amends_journal, renewal (step, terms, interval),
--   result_key, result, link and call (see send_stage), measures. The call's body is ARGV[3].
-- Result: 'lost', 'outdated', or {lease end, there is more to admit, the plan needs a look}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/window.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/lib/celery.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/drop_journal.lua
--- @include ledger/lua/lib/first_in_run_queue.lua
--- @include ledger/lua/lib/journals.lua
--- @include ledger/lua/lib/leases.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/move_from_worker.lua
--- @include ledger/lua/lib/note_change.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/renew_lease.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/write_task.lua

local task, nonce, version, renewed, renew_every = load_task(input.id, 'nonce', 'version', 'renewals', 'renew_every')
if not task then return 'lost' end
local expiry = lease_end(task, input.token)

local function can_admit()
  for _, partition in ipairs(call('ZRANGE', key('lanes'), 0, 3)) do
    local _, rank = first_in_run_queue(partition, 0)
    if rank and not is_unserved(partition) then
      local free, terms = room(queue_of(partition), rank)
      if free > 0 and terms ~= IN_STAGE then return true end
    end
  end
end

-- A Task that stays with its worker, or goes on in its chain, has made no room.
local function receipt()
  local more = task.queue_state ~= 'leased' and task.queue_state ~= 'sent' and can_admit()
  return {expiry or 0, more and 1 or 0, marked_dirty[task.plan] and 1 or 0}
end

-- A chain that went on would keep its place in the window from a plan that has as good a claim to it.
local function others_wait()
  local run_queue = key(task.partition .. 'admissible')
  for _, id in ipairs(call('ZRANGE', run_queue, 0, 1)) do
    if id ~= task.plan then return tonumber(call('ZSCORE', run_queue, id)) < (rank_of(task) + 1) * RANK end
  end
end

-- Redis does not undo a script that fails, so the nonce is marked until the last write has been made.
local half_done = 'half:' .. input.nonce
if nonce == input.nonce then return receipt() end
if nonce == half_done then return redis.error_reply('ERR this commit failed half-way when it was first sent') end
if not expiry or (input.needs_lock and holder(task) ~= task.id) then return 'lost' end
if tonumber(version) ~= input.version then return 'outdated' end
if input.starts_stage and not may_start(task, load_plan(task.plan)) then return 'outdated' end
if input.journal and not can_append(task.id, input.journal) then return 'outdated' end

-- Celery's keys come first: an ACL may deny them, and other programs use them. A link that is sent in vain fails its claim.
local queue_state = input.place == 'sent' and others_wait() and 'runnable' or input.place
if queue_state == 'sent' then send_stage(input.link) end
if input.result then store_result(config.result_ttl) end

write_task(task, input.change,
  'nonce', half_done, 'step_state', input.step_state or false, 'newly_lost', false, 'rival', false)
if input.outputs then call('HSET', task.key, 'outputs', input.outputs) end
if input.amends_journal then drop_last_of_journal(task.id) end
if input.journal then append_to_journal(task.id, input.journal) end
if input.renewal then
  local renewals, every = cjson.decode(renewed or '{}'), math.min(tonumber(renew_every or 1e15), input.renewal[3])
  renewals[input.renewal[1]] = input.renewal[2]
  call('HSET', task.key, 'renewals', cjson.encode(renewals), 'renew_every', every)
  call('ZADD', key('renewals'), 'LT', now + every, task.id)
elseif renewed then
  call('ZADD', key('renewals'), 'NX', now, task.id)
end
if input.subjects then note_change(task, input.subjects) end
for _, subject in ipairs(input.secret_keys or {}) do call('SADD', key('secret_keys'), subject) end
if input.needs_confirming then call('HSETNX', key('plan', task.plan, 'confirmations'), task.queue_name, '') end
if input.call then
  input.call.body = ARGV[3]
  send_stage(input.call)
end
measure(input.measures)

if queue_state == 'leased' then
  if expiry - now < config.lease * 0.9 then expiry = renew_lease(task, expiry) or expiry end
else
  move_from_worker(task, queue_state, input.delay, input.why)
end
call('HSET', task.key, 'nonce', input.nonce)
return receipt()
