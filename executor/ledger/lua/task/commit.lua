-- Writes each change of a batch to its Task, with its events, its plan's counters and its next queue state, if its lease is valid.
-- Input, for each item:
--   id, token, version (as it was read), needs_lock, starts_stage   what must still be true
--   nonce                          by which this commit is known if it is sent twice
--   fields                         see write_task
--   queue_state, delay, why        the next queue state, the ms until it is due, and its reason
--   awaits                         for the queue state 'asleep', another plan's Task that may bring a required version
--   outputs, step_state            what the Task's steps keep
--   journal, amends_journal        an entry to append, and whether it replaces the last one
--   subjects, secret_keys          what the next step acts on, and those of them that get a secret
--   needs_confirming               the step writes to a named connection
--   renewal                        {step, terms, interval} of keys to keep alive
--   result_key, result             the stage's Celery result
--   message                        the chain's next message, or a step's own if the Task stays leased; see send_stage.
--                                  Its body and its event are the item's two further arguments.
--   measures                       see measure
-- Result, for each item: 'lost', 'outdated', or {lease end, 1 if there is more to admit, 1 if the plan is dirty}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/closures.lua
--- @include ledger/lua/admission/rules/queue_depth.lua
--- @include ledger/lua/admission/rules/rate.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/lib/batch.lua
--- @include ledger/lua/lib/celery.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/drop_journal.lua
--- @include ledger/lua/lib/first_in_run_queue.lua
--- @include ledger/lua/lib/journals.lua
--- @include ledger/lua/lib/leases.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/log_ranks.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/move_from_worker.lua
--- @include ledger/lua/lib/note_change.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/renew_lease.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/write_task.lua

-- A lease is renewed at a commit only if less than this share of it is left.
local RENEW_BELOW = 0.9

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

-- The receipt of the batch's last commit that has made room. Only its worker need admit.
local made_room

local function receipt_for(task, expiry)
  local receipt = {expiry or 0, 0, marked_dirty[task.plan] and 1 or 0}
  marked_dirty[task.plan] = nil
  -- A Task that stays with its worker, or goes on in its chain, has made no room.
  if task.queue_state ~= 'leased' and task.queue_state ~= 'sent' then made_room = receipt end
  return receipt
end

-- Tells whether another plan of this priority, or of a higher one, is in the run queue.
local function others_wait(task)
  local run_queue = key(task.partition .. 'admissible')
  for _, id in ipairs(call('ZRANGE', run_queue, 0, 1)) do
    if id ~= task.plan then return tonumber(call('ZSCORE', run_queue, id)) < (rank_of(task) + 1) * RANK end
  end
  return false
end

-- All of a Task's renewals run together, at the shortest of their intervals.
local function add_renewal(task, step, terms, interval)
  local renewals, renew_every = unpack(call('HMGET', task.key, 'renewals', 'renew_every'))
  local by_step = cjson.decode(renewals or '{}')
  by_step[step] = terms
  local shortest = math.min(tonumber(renew_every or interval), interval)
  call('HSET', task.key, 'renewals', cjson.encode(by_step), 'renew_every', shortest)
  call('ZADD', key('renewals'), 'LT', now + shortest, task.id)
end

local function store_steps_data(task, item, has_renewals)
  if item.outputs then call('HSET', task.key, 'outputs', item.outputs) end
  if item.amends_journal then drop_last_of_journal(task.id) end
  if item.journal then append_to_journal(task.id, item.journal) end
  if item.renewal then
    add_renewal(task, unpack(item.renewal))
  elseif has_renewals then
    -- take_renewals drops a Task while it does not hold its tenant.
    call('ZADD', key('renewals'), 'NX', now, task.id)
  end
  if item.subjects then note_change(task, item.subjects) end
  if item.secret_keys then
    for _, subject in ipairs(item.secret_keys) do call('SADD', key('secret_keys'), subject) end
  end
  if item.needs_confirming then call('HSETNX', key('plan', task.plan, 'confirmations'), task.queue_name, '') end
end

local function commit(item, body, event)
  local task, last_nonce, version, renewals, log_bytes = load_task(item.id, 'nonce', 'version', 'renewals', 'log_bytes')
  if not task then return 'lost' end
  local expiry = lease_end(task, item.token)

  -- Redis does not undo a script that fails, so the stored nonce has a mark until the last write has been made.
  local half_done = 'half:' .. item.nonce
  if last_nonce == item.nonce then return receipt_for(task, expiry) end
  if last_nonce == half_done then error('this commit failed half-way when it was first sent') end
  if not expiry or (item.needs_lock and holder(task) ~= task.id) then return 'lost' end
  if tonumber(version) ~= item.version then return 'outdated' end
  if item.starts_stage and (not may_start(task, load_plan(task.plan)) or find_closure(task)) then return 'outdated' end
  if item.journal and not can_append(task.id, item.journal) then return 'outdated' end

  local queue_state, message = item.queue_state, item.message
  if message then message.body, message.event = body, event end
  -- A chain that went on would keep its share of the broker's queue from a plan with as good a right to it.
  if queue_state == 'sent' and others_wait(task) then queue_state = 'runnable' end
  if item.awaits then
    task.closure = 'requires:' .. string.match(item.awaits, '^(.*)%-')
    -- What would wake the Task may have happened since its worker looked.
    local has_ended = (call('HGET', key('task', item.awaits), 'place') or 'ended') == 'ended'
    if call('HDEL', task.key, 'recorded') == 1 or has_ended then queue_state, item.why = 'ready', '' end
  end
  -- Celery's keys are written first, because these writes may fail: an ACL may deny them, and other programs use them.
  -- A link that is sent in vain fails its claim.
  if queue_state == 'sent' then send_stage(message) end
  if item.result then store_result(item.result_key, item.result, config.result_ttl) end

  write_task(task, item.fields,
    'nonce', half_done, 'step_state', item.step_state or false, 'newly_lost', false, 'rival', false)
  store_steps_data(task, item, renewals)
  if queue_state == 'leased' and message then send_stage(message) end
  measure(item.measures)
  local is_log_spare = log_bytes and queue_state == 'ended' and not (item.fields.cause or task.hook)
  if is_log_spare then rank_log(task.plan, task.id, LOG_RANKS.spare) end

  if queue_state == 'leased' then
    if expiry - now < config.lease * RENEW_BELOW then expiry = renew_lease(task, expiry) or expiry end
  else
    move_from_worker(task, queue_state, item.delay, item.why)
    if item.awaits and RATE_RULE.give_back(task, load_plan(task.plan)) then join_run_queues(load_plan(task.plan)) end
  end
  call('HSET', task.key, 'nonce', item.nonce)
  return receipt_for(task, expiry)
end

local answers = for_each_item(3, commit)
if made_room and can_admit() then made_room[2] = 1 end
return answers
