-- Frees a tenant, and hands it to the next Task that waits for it.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/closures.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/admission/throttles.lua
--- @include ledger/lua/lib/load_from.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/take_lock.lua

local function can_start_now(task)
  local plan = load_plan(task.plan)
  for _, rule in ipairs(THROTTLES) do
    if not rule.checked_at_claim and rule.blocks(plan, task.partition, task) then return false end
  end
  return may_start(task, plan) and not waits_for_worker(plan, task.partition) and not find_closure(task)
end

-- Gives a free tenant, and a slot, to its first waiter that can start now.
-- A waiter that cannot start becomes ready. It waits for the tenant again once admission reaches it.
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
  -- There are more waiters than one script may try. upkeep/recover.lua goes on from here.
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
