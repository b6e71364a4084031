-- Lets go of a Task whose worker cannot read it. Nothing else of the Task changes, and no loss is counted.
-- Input: id, token, delay, why.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/leases.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua

local task = load_task(input.id)
if lease_end(task, input.token) then move(task, 'waiting', now + input.delay, input.why) end
return 'ok'
