-- The rules that keep a plan's forward Tasks from starting, from some start order on. They never stop an undo.
--
-- A rule has:
--   kind            the name of the reason, which status/wording.py puts into words
--   limit(plan)     the first start order that may not start, or false. It runs at each load_plan: keep it cheap.
--   explains(plan)  optional: whether this rule is the reason, where several read one field
--- @include ledger/lua/admission/rules/failure_budget.lua
--- @include ledger/lua/admission/rules/gates.lua
--- @include ledger/lua/admission/rules/hook.lua
--- @include ledger/lua/admission/rules/not_started.lua
--- @include ledger/lua/admission/rules/paused.lua
--- @include ledger/lua/admission/rules/stop_request.lua
--- @include ledger/lua/admission/rules/wave.lua
--- @include ledger/lua/lib/start_order.lua

-- If several rules stop a Task, the first of them is its reason.
local START_LIMITS = {
  STOP_REQUEST_RULE,
  NOT_STARTED_RULE,
  PAUSED_RULE,
  HOOK_RULE,
  FAILURE_BUDGET_RULE,
  GATES_RULE,
  WAVE_RULE,
}

-- Returns the lowest limit of all rules. Nothing starts in a plan whose gate is lost or damaged.
local function start_limit(plan)
  local lowest = plan.gate == 'open' and math.huge or EVERY_TASK
  for _, rule in ipairs(START_LIMITS) do
    lowest = math.min(lowest, rule.limit(plan) or lowest)
  end
  return lowest
end
