-- Whether a turn that was taken may still land. Input: id, undoing (as the Task was then).
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/partitions.lua

local task = load_task(input.id)
return task and holder(task) == task.id and (task.direction == UNDO) == input.undoing and 1 or 0
