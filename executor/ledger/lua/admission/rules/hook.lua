-- Start limit: no tenant starts until `before` has completed, or while `after` or `finally` runs.
--- @include ledger/lua/lib/start_order.lua

local HOOK_RULE = {kind = 'hook'}

function HOOK_RULE.limit(plan)
  return plan.held_by == 'hook' and EVERY_START
end
