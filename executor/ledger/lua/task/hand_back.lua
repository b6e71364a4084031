-- Ends the lease on a Task that its worker cannot read. The Task waits for another worker, and no loss is counted.
-- Input: id, token, delay, why.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/leases.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua

local task = load_task(input.id)
if lease_end(task, input.token) then move(task, 'waiting', now + input.delay, input.why) end
return 'ok'
