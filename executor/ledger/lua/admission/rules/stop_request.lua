-- Start limit: no Task goes forward once its plan is being cancelled or rolled back.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/start_order.lua

local STOP_REQUEST_RULE = {kind = 'stop_request'}

function STOP_REQUEST_RULE.limit(plan)
  return plan.gate == 'closed' and EVERY_TASK
end

-- The gate is also closed before a plan starts and after it ends. Only the plan's state tells these apart.
function STOP_REQUEST_RULE.explains(plan)
  return string.find(call('HGET', key('plan', plan.id), 'state') or '', '"directive":{', 1, true)
end
