-- The rules that delay a partition's ready Tasks, although the start limits let them start.
--
-- A rule has:
--   kind                           the name of the reason, which status/wording.py puts into words
--   blocks(plan, partition, task)  whether it delays the partition; and if time alone will end that, until when.
--                                  `task` is the one that would start next, if the caller has found it.
--   checked_at_claim               optional: true if the claim applies the rule too, so a hand-over need not
--
-- Whatever ends a delay that has no such time must call join_run_queues, or the partition is never tried again.
--- @include ledger/lua/admission/rules/group.lua
--- @include ledger/lua/admission/rules/max_concurrency.lua
--- @include ledger/lua/admission/rules/rate.lua

-- If several rules delay a partition, the first of them is its reason.
local THROTTLES = {
  MAX_CONCURRENCY_RULE,
  GROUP_RULE,
  RATE_RULE,
}

-- Returns the kind of the first rule that delays the partition, and the time until which it does, if it has one.
local function find_throttle(plan, partition, task)
  for _, rule in ipairs(THROTTLES) do
    local blocks, ends_at = rule.blocks(plan, partition, task)
    if blocks then return rule.kind, ends_at end
  end
end
