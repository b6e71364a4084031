-- Each partition has a run queue: the plans that may have a Task to send there.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/sorted_sets.lua

-- The terms on which a priority has room although higher ones fill the window.
local AGED, IN_STAGE = 'aged', 'in_stage'

-- Puts a plan in line for admission, behind the others of its priority.
local function join_run_queue(plan_id, partition)
  if call('ZSCORE', key(partition .. 'admissible'), plan_id) then return end
  local order = serial()
  call('ZADD', key(partition .. 'admissible'), rank_in(partition, load_plan(plan_id)) * RANK + order, plan_id)
  call('ZADD', key('lanes'), 'NX', order, partition)
end

-- Plans whose runnable Tasks are within a stage stand in a second line too.
local function join_in_stage_queue(plan, partition)
  call('ZADD', key(partition .. IN_STAGE), 'NX', rank_in(partition, plan) * RANK + serial(), plan.id)
end

-- The route that was served last comes last, or the first by name would get every slot and token.
local function join_run_queues(plan)
  local partitions, from = partitions_of(plan), 0
  local last = plan.queue_prefixes[2] and call('HGET', key('plan', plan.id), 'last_route')
  for index, queue_prefix in ipairs(plan.queue_prefixes) do
    if queue_prefix == last then from = 2 * index end
  end
  for step = 0, #partitions - 1 do
    local partition = partitions[(from + step) % #partitions + 1]
    local runnable = key('plan', plan.id, partition .. 'runnable')
    if call('EXISTS', key('plan', plan.id, partition .. 'ready'), runnable) > 0 then
      join_run_queue(plan.id, partition)
      if due(runnable, -1, 1)[1] then join_in_stage_queue(plan, partition) end
    end
  end
end
