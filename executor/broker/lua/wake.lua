-- Wakes a worker if a request is waiting for one.
-- Input: lists (those of the control queue, the highest priority first), wakeup (list, body).
-- Result: 1 if a request is waiting, or 0.
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/wake.lua

return wake_a_worker(input.lists, input.wakeup) and 1 or 0
