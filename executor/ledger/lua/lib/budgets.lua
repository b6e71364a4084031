-- A plan's failure budgets.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/run_queue.lua

-- Notes whether a failure budget has been passed, so that the very next admission knows.
local function check_budgets(plan_id)
  local plan, over = key('plan', plan_id), false
  for counter, budget in pairs(cjson.decode(call('HGET', plan, 'budgets'))) do
    over = over or tonumber(call('HGET', key('plan', plan_id, 'counts'), counter) or 0) > budget
  end
  if over and call('HSETNX', plan, 'halted', 1) == 1 then mark_dirty(plan_id) end
  if not over and call('HDEL', plan, 'halted') == 1 then join_run_queues(load_plan(plan_id)) end
end
