-- Renews a worker's lease on a Task.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/locks.lua

-- Returns the lease's new end, and whether the stage is to be terminated, is overdue, and is forced on.
-- Without the lock, it returns nil.
-- A lease lasts for as long as its worker is `in_step`, unless a person forces the Task on.
-- Otherwise it is not renewed past the stage's time-out, or after a terminate.
local function renew_lease(task, expiry, in_step)
  if not keep_lock(task) then return nil end
  -- A step that stops by itself has this long to say so.
  local GRACE = 1500
  local deadline, stop, force = unpack(call('HMGET', task.key, 'deadline', 'stop', 'force'))
  deadline = tonumber(deadline or now)
  local overdue = in_step and now > deadline + GRACE
  local forced = in_step and force and (stop or overdue)
  if forced then
    expiry = math.min(expiry, now + GRACE)
  elseif in_step then
    expiry = now + config.lease
  elseif not stop then
    expiry = math.max(expiry, math.min(now + config.lease, deadline))
  end
  call('ZADD', key('leased'), expiry, task.id)
  return expiry, stop, overdue, forced
end
