-- Start limit: no fresh Task starts while more have failed than `max_failures` allows. See lib/budgets.lua.
--- @include ledger/lua/lib/start_order.lua

local FAILURE_BUDGET_RULE = {kind = 'failure_budget'}

function FAILURE_BUDGET_RULE.limit(plan)
  return plan.over_budget and EVERY_FRESH_TASK
end
