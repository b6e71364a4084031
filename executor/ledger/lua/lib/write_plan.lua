-- Writes what Python has decided about a plan.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/store_blockers.lua
--- @include ledger/lua/lib/budgets.lua
--- @include ledger/lua/lib/celery.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/leave_run_queues.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/stale_at.lua
--- @include ledger/lua/lib/totals.lua

local function begin_retention()
  local checkpoints_expire = now + math.min(config.checkpoint_ttl, config.projection_ttl)
  call('HSET', key('plan', input.id), 'drop_at', now + config.projection_ttl, 'stale_next', checkpoints_expire)
  call('ZADD', key('sweeps'), checkpoints_expire, input.id)
  call('ZREM', key('due'), input.id)
end

-- A plan that had ended may be reopened. The checkpoints that have expired by then stay expired.
local function stop_retention()
  local hash = key('plan', input.id)
  call('HSET', hash, 'stale_at', stale_at(input.id))
  if call('HDEL', hash, 'drop_at', 'stale_next', 'swept') > 0 then call('ZREM', key('sweeps'), input.id) end
end

-- Input: id, fields (names and values, alternating), events, ended, result_key; and result, if this ends the plan.
local function write_plan()
  local hash = key('plan', input.id)
  -- An ACL may deny the result's key. It is deleted first, so that a plan never reopens with its old result stored.
  -- A new result is stored last, so that the plan ends all the same.
  if not input.ended and call('HEXISTS', hash, 'drop_at') == 1 then call('DEL', input.result_key) end
  call('HSET', hash, unpack(input.fields))
  record_events(input.id, input.events)
  check_budgets(input.id)
  update_totals(input.id)

  local plan = load_plan(input.id)
  leave_run_queues(plan)
  store_blockers(plan)
  if input.result then
    begin_retention()
    store_result(input.result_key, input.result, config.projection_ttl)
  elseif not input.ended then
    stop_retention()
    join_run_queues(plan)
    mark_dirty(input.id)
  end
end
