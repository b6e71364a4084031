-- Gives each stage of a batch to the first worker that asks for it. The same token may ask again.
-- Input, for each item: id, stage, epoch (the message's), token.
-- Result, for each item: why the stage is not given (see Unclaimed in ledger/claims.py); or {numbers, gate, state, outputs,
--   step_state, the outputs of the plan's `before`, rival, trace_id, traceparent, tracestate}, where numbers is
--   {now, lease end, sent at, locked, losses, newly lost, contested}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/closures.lua
--- @include ledger/lua/admission/rules/queue_depth.lua
--- @include ledger/lua/admission/rules/rate.lua
--- @include ledger/lua/admission/store_throttles.lua
--- @include ledger/lua/lib/batch.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/leases.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/move_from_worker.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/start_order.lua

-- In a queue that takes less than this many ms, giving way would cost more time than it saves.
local SLOW_QUEUE = 100

local function drop(why)
  measure({duplicates = 1})
  return why
end

-- Tells whether the Task is to give way to a message of a higher priority that was sent after its own.
-- A stage that has begun never gives way, even after a wait, because its time-out is running.
local function is_overtaken(task, plan, sent_at)
  if task.in_stage or now - sent_at < SLOW_QUEUE then return false end
  local rank = rank_in(task.partition, plan)
  if not due(task.sorted_set, rank * RANK - 1, 1)[1] then return false end
  for higher = 0, rank - 1 do
    if call('ZCOUNT', task.sorted_set, higher * RANK + sent_at + 1, (higher + 1) * RANK - 1) > 0 then
      return not has_aged(task.queue, rank)
    end
  end
  return false
end

-- Recovery takes the messages that were sent well before this one, and are still unclaimed, for lost.
local function note_latest_claimed(task, sent_at)
  if sent_at > tonumber(call('HGET', key('fleet'), task.partition .. 'claimed') or 0) then
    call('HSET', key('fleet'), task.partition .. 'claimed', sent_at)
  end
end

-- See admission/rules/queue_depth.lua, where priorities age by this count.
local function count_claim(task, plan)
  local claims = call('HINCRBY', key('fleet'), task.queue .. 'turns', 1)
  if not task.in_stage then call('HSET', key('fleet'), task.queue .. 'turn' .. rank_in(task.partition, plan), claims) end
end

-- Tells whether another Task has changed the tenant since this Task's plan was submitted.
local function is_contested(task, plan_order)
  local since = call('ZRANGEBYSCORE', changes(task.tenant), '(' .. (plan_order or 0), '+inf', 'LIMIT', 0, 2)
  for _, id in ipairs(since) do
    if id ~= task.id then return true end
  end
  return false
end

local function gate_for(task, plan)
  if may_start(task, plan) then return find_closure(task) and 'asleep' or 'open' end
  return plan.gate == 'paused' and 'paused' or 'closed'
end

-- Leases a sent Task, and returns the time at which it was sent. Or requeues it, and returns nil and the reason.
local function lease(task, plan, token)
  local open = gate_for(task, plan) == 'open'
  local sent_at = tonumber(call('ZSCORE', task.sorted_set, task.id) or now) % RANK
  note_latest_claimed(task, sent_at)
  if open and is_overtaken(task, plan, sent_at) then
    move(task, 'runnable', sent_at)
    return nil, 'overtaken'
  end
  if open and needs_token(task, plan) and holder(task) == task.id then
    local wait = wait_for_token(plan, CLAIM_BUCKET)
    if wait > 0 then
      -- Admission gets its token back, or one late claim would cost a whole period.
      call('HSET', key('plan', plan.id), ADMISSION_BUCKET.field, now + wait + ADMISSION_BUCKET.burst)
      try_again_at(plan, now + wait)
      move_from_worker(task, 'ready', 0)
      return nil, 'paced'
    end
    take_token(plan, CLAIM_BUCKET)
    call('HSET', key('plan', plan.id), 'last_paced', task.id)
  end
  count_claim(task, plan)
  move(task, 'leased', now + config.lease)
  call('HSET', task.key, 'token', token)
  return sent_at
end

local function claim(item)
  local task, state, outputs, step_state, losses, newly_lost, rival =
    load_task(item.id, 'state', 'outputs', 'step_state', 'losses', 'newly_lost', 'rival')
  if not task or task.epoch ~= item.epoch then return drop('duplicate') end
  local plan = load_plan(task.plan)

  local expiry, sent_at = lease_end(task, item.token), 0
  if not expiry then
    if task.queue_state ~= 'sent' or task.stage ~= item.stage then return drop('twin') end
    local refusal
    sent_at, refusal = lease(task, plan, item.token)
    if refusal then return refusal end
    expiry = now + config.lease
  end

  local trace_id, traceparent, tracestate, plan_order, before =
    unpack(call('HMGET', key('plan', task.plan), 'trace_id', 'traceparent', 'tracestate', 'order', 'before_task'))
  local shared = before and before ~= '' and before ~= task.id and call('HGET', key('task', before), 'outputs')
  local contested = is_contested(task, plan_order)
  local locked = keep_lock(task)
  if not rival then rival = locked and task.id or holder(task) end
  return {
    {now, expiry, sent_at, locked and 1 or 0, tonumber(losses or 0), tonumber(newly_lost or 0), contested and 1 or 0},
    gate_for(task, plan), state, outputs or '', step_state or '', shared or '', rival or '',
    trace_id or '', traceparent or '', tracestate or '',
  }
end

return for_each_item(1, claim)
