-- The order in which a plan's ready Tasks start, and how far they may.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua

-- Its score among those that are ready. Tasks that have started before go ahead of every wave and budget, and
-- those that go on ahead of those that start again, which may have to wait for the rate.
-- Rollbacks go last position first, after those that hold their tenants.
local function start_order(task)
  if task.direction == FORWARD then return task.fresh and task.position or task.position - (task.begun and 2 or 1) * AHEAD end
  return -task.position - (call('HGET', key('holders'), task.tenant) == task.id and AHEAD or 0)
end

local function may_start(task, plan)
  return task.direction == UNDO or start_order(task) < plan.limit
end

-- The end of the range of turns that may start.
local function limit_in(partition, plan)
  return undoes(partition) and '+inf' or '(' .. plan.limit
end

local function first_ready(plan, partition)
  return due(key('plan', plan.id, partition .. 'ready'), limit_in(partition, plan), 1)[1]
end
