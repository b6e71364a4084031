-- Wakes a worker if a request waits for one.
-- Input: lists (the control queue's, by priority), wakeup (list, body). Result: 1 if a request waits, or 0.
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/wake.lua

return wake_a_worker(input.lists, input.wakeup) and 1 or 0
