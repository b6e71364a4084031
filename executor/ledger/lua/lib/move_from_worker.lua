-- Moves a Task that no worker has any longer, and frees its tenant if it has no more need of it.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/wake_dependents.lua

local function move_from_worker(task, queue_state, delay, why)
  call('HDEL', task.key, 'token', 'losses', 'newly_lost', 'rival')
  move(task, queue_state, now + delay, why)
  if queue_state == 'ended' then
    if not task.hook then call('HSET', key('plan', task.plan), 'last_end', now) end
    wake_dependents(task.tenant)
    if call('HEXISTS', task.key, 'took') == 0 then call('HSET', task.key, 'took', serial()) end
  end
  -- A Task that has begun keeps its tenant even while it is paused, and so does one that is being undone.
  local keeps_tenant = queue_state ~= 'ended' and (task.begun or task.direction == UNDO)
  if not keeps_tenant then release_lock(task) end
end
