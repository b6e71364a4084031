-- Reads one plan. This is a script because a Redis that is full refuses even reads inside MULTI.
-- Input: id.
-- Result: see read_plan.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/read_plan.lua

return (read_plan(input.id))
