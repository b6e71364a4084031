-- Start limit: no Task goes forward while its plan is paused.
--- @include ledger/lua/lib/start_order.lua

local PAUSED_RULE = {kind = 'paused'}

function PAUSED_RULE.limit(plan)
  return plan.gate == 'paused' and EVERY_TASK
end
