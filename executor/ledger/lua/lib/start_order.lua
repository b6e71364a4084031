-- A ready Task's score is its start order. The lowest starts first. Forward Tasks come in three ranges:
--
--   position - 2 * AHEAD   Tasks that go on after a pause
--   position - AHEAD       Tasks that start again after a retry, and so may have to wait for the rate
--   position               fresh Tasks, which have not run a stage
--
-- A plan's `limit` is the first start order that may not start. So waves and budgets stop only fresh Tasks.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua

-- This is more than any position.
local AHEAD = 1e6
-- The limits that stop these Tasks.
local EVERY_TASK, EVERY_START, EVERY_FRESH_TASK = -3 * AHEAD, -AHEAD, 0

local function start_order(task)
  if task.direction == UNDO then
    -- Undos start from the last position, but those that hold their tenants go first.
    local holds_tenant = call('HGET', key('holders'), task.tenant) == task.id
    return -task.position - (holds_tenant and AHEAD or 0)
  end
  if task.fresh then return task.position end
  if task.begun then return task.position - 2 * AHEAD end
  return task.position - AHEAD
end

local function may_start(task, plan)
  if task.direction == UNDO then return true end
  -- A plan starts a hook only when it is due, so only a later pause or stop request is in its way.
  -- `finally` follows a stop request.
  if task.hook then return plan.gate == 'open' or (task.hook == 'finally' and plan.gate == 'closed') end
  return start_order(task) < plan.limit
end

-- Returns the upper bound, for ZRANGEBYSCORE, of the start orders that may start.
local function limit_in(partition, plan)
  return undoes(partition) and '+inf' or '(' .. plan.limit
end

local function first_ready(plan, partition)
  return due(key('plan', plan.id, partition .. 'ready'), limit_in(partition, plan), 1)[1]
end
