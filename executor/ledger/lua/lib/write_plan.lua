-- Writes what Python has decided about a plan.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/budgets.lua
--- @include ledger/lua/lib/celery.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/leave_run_queues.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/stale_at.lua
--- @include ledger/lua/lib/totals.lua

-- Input: id, fields, events, ended; with result_key and result if this ends the plan.
local function write_plan()
  local plan = key('plan', input.id)
  -- An ACL may deny the result's key. A plan then does not reopen, as its old result would stand; but it still ends.
  if not input.ended and call('HEXISTS', plan, 'drop_at') == 1 then call('DEL', input.result_key) end
  call('HSET', plan, unpack(input.fields))
  record_events(input.id, input.events)
  check_budgets(input.id)
  update_totals(input.id)
  leave_run_queues(load_plan(input.id))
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
    join_run_queues(load_plan(input.id))
    mark_dirty(input.id)
  end
end
