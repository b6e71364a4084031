-- Start limit: no Task starts while one of the plan's `gates` has failed, or cannot be read.
--- @include ledger/lua/lib/start_order.lua

local GATES_RULE = {kind = 'gate'}

function GATES_RULE.limit(plan)
  return plan.held_by == 'gate' and EVERY_START
end
