-- Rule: a Task runs only while it holds its tenant's lock. lib/release_lock.lua hands a freed tenant on.
-- Its kind is `tenant_lock`. The stored reason is the queue state `blocked`.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/take_lock.lua

-- Returns true if the Task may be sent. Otherwise the Task now waits for its tenant.
local function take_tenant_or_wait(task, plan)
  if keep_lock(task) then return true end
  if not task.begun and take_lock(task) then return true end

  local lost_its_tenant, skips_conflicts = task.begun, plan.skip and task.fresh
  if lost_its_tenant or skips_conflicts then
    -- The Task is sent without the lock. Its claim finds that out, and the worker ends it.
    call('HSET', task.key, 'rival', holder(task) or '')
    return true
  end
  move(task, 'blocked', waiter_order(task, plan))
  return false
end
