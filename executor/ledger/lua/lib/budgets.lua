-- Keeps the plan's field `halted`, which is set while more Tasks have failed than a budget allows.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/store_blockers.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/run_queue.lua

local function is_over_budget(plan_id)
  for counter, budget in pairs(cjson.decode(call('HGET', key('plan', plan_id), 'budgets'))) do
    if tonumber(call('HGET', key('plan', plan_id, 'counts'), counter) or 0) > budget then return true end
  end
  return false
end

-- It runs in the script that counts a failure, so that the very next admission knows.
local function check_budgets(plan_id)
  if is_over_budget(plan_id) then
    if call('HSETNX', key('plan', plan_id), 'halted', 1) == 0 then return end
    store_blockers(load_plan(plan_id))
    mark_dirty(plan_id)
  elseif call('HDEL', key('plan', plan_id), 'halted') == 1 then
    local plan = load_plan(plan_id)
    store_blockers(plan)
    join_run_queues(plan)
  end
end
