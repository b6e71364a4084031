-- A tenant's lock expires, but `holders` does not: it tells whether anyone took an expired lock meanwhile.

local function take_lock(task)
  if not call('SET', key('lock', task.tenant), task.id, 'NX', 'PX', config.lock_ttl) then return false end
  call('HSET', key('holders'), task.tenant, task.id)
  call('ZADD', key('heartbeats'), now + config.heartbeat, task.id)
  call('ZADD', key('plan', task.plan, 'holding'), task.position, task.id)
  if task.position >= tonumber(call('HGET', key('plan', task.plan), 'reach') or 0) then
    call('HSET', key('plan', task.plan), 'reach', task.position + 1)
  end
  return true
end

local function holder(task)
  return call('HGET', key('holders'), task.tenant)
end

local function keep_lock(task)
  if holder(task) ~= task.id then return false end
  call('SET', key('lock', task.tenant), task.id, 'PX', config.lock_ttl)
  return true
end

-- Rollbacks get a tenant first; then plans, by priority and age.
local function place_in_queue(task, plan)
  return rank_in(task.lane, plan) * RANK + plan.serial
end

local function can_start_now(task)
  local plan = load_plan(task.plan)
  return plan.has_slot and may_start(task, plan) and not full_group(task.plan, task.class) and may_use(plan, task.lane)
end

-- Gives a free tenant, and a slot, to its first waiter that can start now.
-- A waiter that cannot goes back to wait for a slot, and queues for the tenant again when it has one.
local function hand_over(tenant)
  for _ = 1, CHUNK do
    local id = first(key('waiters', tenant))
    if not id or call('EXISTS', key('lock', tenant)) == 1 then
      call('SREM', key('freed'), tenant)
      return
    end
    local waiter = load_from(key('waiters', tenant), id)
    if waiter and can_start_now(waiter) and take_lock(waiter) then
      move(waiter, 'runnable', now)
    elseif waiter then
      move(waiter, 'ready')
    end
  end
  call('SADD', key('freed'), tenant)
end

local function release_lock(task)
  call('ZREM', key('heartbeats'), task.id)
  call('ZREM', key('plan', task.plan, 'holding'), task.id)
  if holder(task) ~= task.id then return end
  call('DEL', key('lock', task.tenant))
  call('HDEL', key('holders'), task.tenant)
  hand_over(task.tenant)
end

-- The end of the lease that `token` holds on the Task, or nil if it has passed.
local function lease_end(task, token)
  if not task or task.place ~= 'leased' or task.token ~= token then return nil end
  local ends = tonumber(call('ZSCORE', key('leased'), task.id))
  return now < ends and ends or nil
end

-- Returns the lease's new end, and whether the stage is to be terminated, is overdue, and is forced on.
-- Without the lock, it returns nil.
-- A lease lasts for as long as its worker is `in_step`, unless a person forces the Task on.
-- Otherwise it is not renewed past the stage's time-out, or after a terminate.
local function renew_lease(task, ends, in_step)
  if not keep_lock(task) then return nil end
  -- A step that stops by itself has this long to say so.
  local GRACE = 1500
  local deadline, stop, force = unpack(call('HMGET', task.key, 'deadline', 'stop', 'force'))
  deadline = tonumber(deadline or now)
  local overdue = in_step and now > deadline + GRACE
  local forced = in_step and force and (stop or overdue)
  if forced then
    ends = math.min(ends, now + GRACE)
  elseif in_step then
    ends = now + config.lease
  elseif not stop then
    ends = math.max(ends, math.min(now + config.lease, deadline))
  end
  call('ZADD', key('leased'), ends, task.id)
  return ends, stop, overdue, forced
end
