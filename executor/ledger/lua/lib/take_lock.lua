-- Gives a tenant to a Task, and orders the Tasks that wait for one.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua

-- Returns false if the tenant is locked.
local function take_lock(task)
  if not call('SET', key('lock', task.tenant), task.id, 'NX', 'PX', config.lock_ttl) then return false end
  call('HSET', key('holders'), task.tenant, task.id)
  call('ZADD', key('heartbeats'), now + config.heartbeat, task.id)
  call('ZADD', key('plan', task.plan, 'holding'), task.position, task.id)
  -- No Task from the plan's `reach` on has ever had its tenant. A cancel or a rollback deals with those last.
  if not task.hook and task.position >= tonumber(call('HGET', key('plan', task.plan), 'reach') or 0) then
    call('HSET', key('plan', task.plan), 'reach', task.position + 1)
  end
  return true
end

-- Returns a Task's score among its tenant's waiters. Rollbacks come first; then plans, by priority and by age.
local function waiter_order(task, plan)
  return rank_in(task.partition, plan) * RANK + plan.serial
end
