-- Frees a tenant, and hands it to the next Task that waits for it.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/full_group.lua
--- @include ledger/lua/lib/load_from.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/take_lock.lua
--- @include ledger/lua/lib/workers.lua

-- A plan that has only the usual queues has no other use for its slots.
local function may_use(plan, partition)
  return (plan.queue_prefixes[1] == '' and not plan.queue_prefixes[2]) or has_worker(queue_of(partition))
end

local function can_start_now(task)
  local plan = load_plan(task.plan)
  return plan.has_slot and may_start(task, plan) and not full_group(task.plan, task.concurrency_key) and may_use(plan, task.partition)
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
