-- Moves a Task that has left its worker.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include ledger/lua/lib/serial.lua

-- Moves a Task that no worker has any longer. One that has begun keeps its tenant, even while it is paused.
local function put(task, place, delay, why)
  call('HDEL', task.key, 'token', 'losses', 'newly_lost', 'rival')
  move(task, place, now + delay, why)
  if place == 'ended' then
    call('HSET', key('plan', task.plan), 'last_end', now)
    if call('HEXISTS', task.key, 'took') == 0 then call('HSET', task.key, 'took', serial()) end
  end
  if place == 'ended' or not (task.begun or task.track == UNDO) then release_lock(task) end
end
