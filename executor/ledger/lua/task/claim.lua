-- Gives a stage to the first worker that asks for it. The same token may ask again.
-- Input: id, stage, ticket, token.
-- Result: why it is not given (see Unclaimed), or what the worker needs to run the stage.
--- @include ledger/lua/lib/prelude.lua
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
--- @include ledger/lua/lib/rate.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/window.lua

-- In a queue that moves faster than this, giving way would cost more time than it saves.
local SLOW = 100

local function drop(why)
  measure({duplicates = 1})
  return why
end

local function is_overtaken(task, plan, sent_at)
  if task.in_stage or now - sent_at < SLOW then return false end
  local rank = rank_in(task.partition, plan)
  if not due(task.sorted_set, rank * RANK - 1, 1)[1] then return false end
  for higher = 0, rank - 1 do
    if call('ZCOUNT', task.sorted_set, higher * RANK + sent_at + 1, (higher + 1) * RANK - 1) > 0 then
      return not has_aged(task.queue, rank)
    end
  end
end

local task, state, outputs, step_state, losses, newly_lost, rival =
  load_task(input.id, 'state', 'outputs', 'step_state', 'losses', 'newly_lost', 'rival')
if not task or task.epoch ~= input.ticket then return drop('duplicate') end
local plan = load_plan(task.plan)
local open = may_start(task, plan)

local expiry, sent_at = lease_end(task, input.token), 0
if not expiry then
  if task.queue_state ~= 'sent' or task.stage ~= input.stage then return drop('twin') end
  -- Messages sent well before this one, and still unclaimed, are lost.
  sent_at = tonumber(call('ZSCORE', task.sorted_set, task.id) or now) % RANK
  if sent_at > tonumber(call('HGET', key('fleet'), task.queue .. 'claimed') or 0) then
    call('HSET', key('fleet'), task.queue .. 'claimed', sent_at)
  end
  if open and is_overtaken(task, plan, sent_at) then
    move(task, 'runnable', sent_at)
    return 'overtaken'
  end
  if open and is_paced(task, plan) and holder(task) == task.id then
    local wait = wait_for_token(plan, STARTED)
    if wait > 0 then
      -- Admission gets its token back, or one late claim would cost a whole period.
      call('HSET', key('plan', plan.id), ADMITTED.field, now + wait + ADMITTED.burst)
      call('ZADD', key('paced'), 'LT', now + wait, plan.id)
      move_from_worker(task, 'ready', 0)
      return 'paced'
    end
    take_token(plan, STARTED)
  end
  local claims = call('HINCRBY', key('fleet'), task.queue .. 'turns', 1)
  if not task.in_stage then call('HSET', key('fleet'), task.queue .. 'turn' .. rank_in(task.partition, plan), claims) end
  expiry = now + config.lease
  move(task, 'leased', expiry)
  call('HSET', task.key, 'token', input.token)
end

local trace_id, traceparent, tracestate, order =
  unpack(call('HMGET', key('plan', task.plan), 'trace_id', 'traceparent', 'tracestate', 'order'))
local since = call('ZRANGEBYSCORE', changes(task.tenant), '(' .. (order or 0), '+inf', 'LIMIT', 0, 2)
local contested = since[2] or (since[1] and since[1] ~= task.id)
local locked = keep_lock(task)
local gate = open and 'open' or plan.gate == 'paused' and 'paused' or 'closed'
return {
  {now, expiry, sent_at, locked and 1 or 0, tonumber(losses or 0), tonumber(newly_lost or 0), contested and 1 or 0},
  gate, state, outputs or '', step_state or '', rival or locked and task.id or holder(task) or '',
  trace_id or '', traceparent or '', tracestate or '',
}
