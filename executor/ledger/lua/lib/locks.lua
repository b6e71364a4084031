-- A tenant's lock expires, but `holders` does not: it tells whether anyone took an expired lock meanwhile.
--- @include ledger/lua/lib/prelude.lua

local function holder(task)
  return call('HGET', key('holders'), task.tenant)
end

local function keep_lock(task)
  if holder(task) ~= task.id then return false end
  call('SET', key('lock', task.tenant), task.id, 'PX', config.lock_ttl)
  return true
end
