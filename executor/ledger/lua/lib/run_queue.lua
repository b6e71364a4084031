-- A partition's run queue (`admissible`) lists the plans that may have a Task to send there, by priority.
-- A second one (`in_stage`) lists only the plans that have a runnable Task in the middle of a stage.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/store_throttles.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/sorted_sets.lua

-- Adds the plan behind the others of its priority, unless it is there. A caller that has loaded the plan passes it.
local function join_run_queue(plan_id, partition, plan)
  local run_queue = key(partition .. 'admissible')
  if call('ZSCORE', run_queue, plan_id) then return end
  local order = serial()
  call('ZADD', run_queue, rank_in(partition, plan or load_plan(plan_id)) * RANK + order, plan_id)
  call('ZADD', key('lanes'), 'NX', order, partition)
end

local function join_in_stage_queue(plan, partition)
  call('ZADD', key(partition .. IN_STAGE), 'NX', rank_in(partition, plan) * RANK + serial(), plan.id)
end

-- Returns the plan's partitions, with those of the queue that was served last at the end.
-- Otherwise the first queue by name would get every slot and token.
local function partitions_in_rotation(plan)
  local partitions = partitions_of(plan)
  local last = plan.queue_prefixes[2] and call('HGET', key('plan', plan.id), 'last_route')
  for index, queue_prefix in ipairs(plan.queue_prefixes) do
    if queue_prefix == last then
      for _ = 1, 2 * index do table.insert(partitions, (table.remove(partitions, 1))) end
    end
  end
  return partitions
end

-- Adds the plan to the run queue of each partition in which it has Tasks, and stores their throttles anew.
local function join_run_queues(plan)
  local joined = {}
  for _, partition in ipairs(partitions_in_rotation(plan)) do
    local runnable = key('plan', plan.id, partition .. 'runnable')
    if call('EXISTS', key('plan', plan.id, partition .. 'ready'), runnable) > 0 then
      joined[#joined + 1] = partition
      join_run_queue(plan.id, partition, plan)
      if due(runnable, LAST_IN_STAGE_SCORE, 1)[1] then join_in_stage_queue(plan, partition) end
    end
  end
  store_throttles(plan, joined)
end
