-- Tells whether a renewal that was handed out may still take effect: the Task holds its tenant, and has not changed
-- its direction.
-- Input: id, undoing (whether the Task was being undone then).
-- Result: 1 or 0.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/partitions.lua

local task = load_task(input.id)
if not task or holder(task) ~= task.id then return 0 end
local undoing = task.direction == UNDO
return undoing == input.undoing and 1 or 0
