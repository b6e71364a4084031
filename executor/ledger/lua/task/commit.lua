-- Writes a change to a Task with its events, its plan's counters and its next queue state, if its lease is valid.
-- Input:
--   id, token, version (as it was read), needs_lock, starts_stage   what must still be true
--   nonce                          by which this commit is known if it is sent twice
--   fields                         see store_task
--   queue_state, delay, why        the next queue state, the ms until it is due, and its reason
--   outputs, step_state            what the Task's steps keep
--   journal, amends_journal        an entry to append, and whether it replaces the last one
--   subjects, secret_keys          what the next step acts on, and those of them that get a secret
--   needs_confirming               the step writes to a named connection
--   renewal                        {step, terms, interval} of keys to keep alive
--   result_key, result             the stage's Celery result
--   link, call                     the chain's next message, and a step's own; see send_stage. The call's body is ARGV[3].
--   measures                       see measure
-- Result: 'lost', 'outdated', or {lease end, 1 if there is more to admit, 1 if the plan is dirty}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/window.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/lib/celery.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/drop_journal.lua
--- @include ledger/lua/lib/first_in_run_queue.lua
--- @include ledger/lua/lib/journals.lua
--- @include ledger/lua/lib/leases.lua
--- @include ledger/lua/lib/leave_worker.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/move_in_chain.lua
--- @include ledger/lua/lib/note_change.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/renew_lease.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/store_task.lua

-- A lease is renewed at a commit only if less than this share of it is left.
local RENEW_BELOW = 0.9

local task, last_nonce, version, renewals, renew_every = load_task(input.id, 'nonce', 'version', 'renewals', 'renew_every')
if not task then return 'lost' end
local expiry = lease_end(task, input.token)

-- This is only a hint, so it checks no more than the first few partitions.
local function can_admit()
  for _, partition in ipairs(call('ZRANGE', key('lanes'), 0, 3)) do
    local _, rank = first_in_run_queue(partition, 0)
    if rank and not is_unserved(partition) then
      local free, terms = room(queue_of(partition), rank)
      if free > 0 and terms ~= IN_STAGE then return true end
    end
  end
  return false
end

local function receipt()
  -- A Task that stays with its worker, or goes on in its chain, has made no room.
  local made_room = task.queue_state ~= 'leased' and task.queue_state ~= 'sent'
  return {expiry or 0, made_room and can_admit() and 1 or 0, marked_dirty[task.plan] and 1 or 0}
end

local function finish()
  call('HSET', task.key, 'nonce', input.nonce)
  return receipt()
end

-- Tells whether another plan of this priority, or of a higher one, is in the run queue.
local function others_wait()
  local run_queue = key(task.partition .. 'admissible')
  for _, id in ipairs(call('ZRANGE', run_queue, 0, 1)) do
    if id ~= task.plan then return tonumber(call('ZSCORE', run_queue, id)) < (rank_of(task) + 1) * RANK end
  end
  return false
end

-- All of a Task's renewals run together, at the shortest of their intervals.
local function add_renewal(step, terms, interval)
  local by_step = cjson.decode(renewals or '{}')
  by_step[step] = terms
  local shortest = math.min(tonumber(renew_every or interval), interval)
  call('HSET', task.key, 'renewals', cjson.encode(by_step), 'renew_every', shortest)
  call('ZADD', key('renewals'), 'LT', now + shortest, task.id)
end

-- Redis does not undo a script that fails, so the stored nonce has a mark until the last write has been made.
local half_done = 'half:' .. input.nonce
if last_nonce == input.nonce then return receipt() end
if last_nonce == half_done then return redis.error_reply('ERR this commit failed half-way when it was first sent') end
if not expiry or (input.needs_lock and holder(task) ~= task.id) then return 'lost' end
if tonumber(version) ~= input.version then return 'outdated' end
if input.starts_stage and not may_start(task, load_plan(task.plan)) then return 'outdated' end
if input.journal and not can_append(task.id, input.journal) then return 'outdated' end

local queue_state = input.queue_state
-- A chain that went on would keep its share of the window from a plan with as good a right to it.
if queue_state == 'sent' and others_wait() then queue_state = 'runnable' end
-- Celery's keys are written first, because these writes may fail: an ACL may deny them, and other programs use them.
-- A link that is sent in vain fails its claim.
if queue_state == 'sent' then send_stage(input.link) end
if input.result then store_result(config.result_ttl) end

local failures_changed = store_task(task, input.fields,
  'nonce', half_done, 'step_state', input.step_state or false, 'newly_lost', false, 'rival', false)
if input.outputs then call('HSET', task.key, 'outputs', input.outputs) end
if input.amends_journal then drop_last_of_journal(task.id) end
if input.journal then append_to_journal(task.id, input.journal) end
if input.renewal then
  add_renewal(unpack(input.renewal))
elseif renewals then
  -- take_renewals drops a Task while it does not hold its tenant.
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

if queue_state == 'leased' and expiry - now < config.lease * RENEW_BELOW then
  expiry = renew_lease(task, expiry) or expiry
elseif queue_state == 'sent' and keeps_tenant(task, queue_state) then
  forget_lease(task)
  move_in_chain(task, queue_state, now + input.delay, input.why)
end
if task.queue_state == queue_state and not failures_changed then return finish() end

-- Most commits have returned by now, and are spared building the functions of these files.
--- @include ledger/lua/lib/budgets.lua
--- @include ledger/lua/lib/move_from_worker.lua

if failures_changed then check_budgets(task.plan) end
if task.queue_state ~= queue_state then move_from_worker(task, queue_state, input.delay, input.why) end
return finish()
