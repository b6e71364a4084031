-- Renews a worker's lease on a Task, and the lock on its tenant.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/locks.lua

-- A step that stops by itself has this many ms to say so.
local GRACE = 1500

-- A lease lasts for as long as its worker is `in_step`, unless a person forces the Task on.
-- Outside a step, it is not renewed past the stage's time-out, or after a terminate.
--
-- Returns the lease's new end; whether the stage is to be terminated; whether the step is overdue; and whether
-- the Task is forced on. Returns nil if the Task has lost its tenant.
local function renew_lease(task, expiry, in_step)
  if not keep_lock(task) then return nil end
  local deadline, terminated, force = unpack(call('HMGET', task.key, 'deadline', 'stop', 'force'))
  deadline = tonumber(deadline or now)
  local overdue = in_step and now > deadline + GRACE
  local forced = in_step and force and (terminated or overdue)
  if forced then
    expiry = math.min(expiry, now + GRACE)
  elseif in_step then
    expiry = now + config.lease
  elseif not terminated then
    expiry = math.max(expiry, math.min(now + config.lease, deadline))
  end
  call('ZADD', key('leased'), expiry, task.id)
  return expiry, terminated, overdue, forced
end
