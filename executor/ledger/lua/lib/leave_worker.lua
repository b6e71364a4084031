-- What becomes of a Task's lease and its tenant when its worker is done with it.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

local function forget_lease(task)
  call('HDEL', task.key, 'token', 'losses', 'newly_lost', 'rival')
end

-- A Task that has begun keeps its tenant even while it is paused, and so does one that is being undone.
local function keeps_tenant(task, queue_state)
  return queue_state ~= 'ended' and (task.begun or task.direction == UNDO)
end
