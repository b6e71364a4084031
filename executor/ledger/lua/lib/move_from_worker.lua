-- Moves a Task that no worker has any longer, and frees its tenant if it has no more need of it.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/leave_worker.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include ledger/lua/lib/serial.lua

local function move_from_worker(task, queue_state, delay, why)
  forget_lease(task)
  move(task, queue_state, now + delay, why)
  if queue_state == 'ended' then
    call('HSET', key('plan', task.plan), 'last_end', now)
    if call('HEXISTS', task.key, 'took') == 0 then call('HSET', task.key, 'took', serial()) end
  end
  if not keeps_tenant(task, queue_state) then release_lock(task) end
end
