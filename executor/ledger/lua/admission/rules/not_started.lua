-- Start limit: no Task goes forward until a person starts a plan that was submitted with `hold`.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/start_order.lua

local NOT_STARTED_RULE = {kind = 'not_started'}

function NOT_STARTED_RULE.limit(plan)
  return plan.gate == 'closed' and EVERY_TASK
end

-- A plan that has ended has a closed gate too, but nobody can start it.
function NOT_STARTED_RULE.explains(plan)
  return call('HGET', key('plan', plan.id), 'ended_as') == ''
end
