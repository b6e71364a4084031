-- Throttle: a Task needs one of its plan's `max_concurrency` slots.

local MAX_CONCURRENCY_RULE = {kind = 'max_concurrency'}

function MAX_CONCURRENCY_RULE.blocks(plan)
  return not plan.has_slot
end
