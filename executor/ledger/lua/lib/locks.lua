-- A tenant's lock expires, but its entry in `holders` does not. That tells whether another Task has taken an
-- expired lock meanwhile.
--- @include ledger/lua/lib/prelude.lua

-- Returns the id of the Task that holds this Task's tenant, or false.
local function holder(task)
  return call('HGET', key('holders'), task.tenant)
end

-- Renews the Task's lock, even if it has expired. Returns false if the Task does not hold the tenant.
local function keep_lock(task)
  if holder(task) ~= task.id then return false end
  call('SET', key('lock', task.tenant), task.id, 'PX', config.lock_ttl)
  return true
end
