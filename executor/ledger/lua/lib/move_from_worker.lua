-- Moves a Task that has left its worker.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include ledger/lua/lib/serial.lua

-- Moves a Task that no worker has any longer. One that has begun keeps its tenant, even while it is paused.
local function move_from_worker(task, queue_state, delay, why)
  call('HDEL', task.key, 'token', 'losses', 'newly_lost', 'rival')
  move(task, queue_state, now + delay, why)
  if queue_state == 'ended' then
    call('HSET', key('plan', task.plan), 'last_end', now)
    if call('HEXISTS', task.key, 'took') == 0 then call('HSET', task.key, 'took', serial()) end
  end
  if queue_state == 'ended' or not (task.begun or task.direction == UNDO) then release_lock(task) end
end
