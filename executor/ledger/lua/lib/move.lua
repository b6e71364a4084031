-- Moves a Task from one queue state to another.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/unfinished.lua

local function rank_of(task)
  return task.direction == UNDO and 0 or tonumber(call('HGET', key('plan', task.plan), 'rank') or LOWEST_RANK)
end

-- Messages are filed by rank, and then by time. Of the runnable Tasks, those within a stage go first.
local function add_to_sorted_set(task, queue_state, score)
  task.sorted_set = sorted_set_of(task, queue_state)
  if queue_state == 'ready' then
    score = start_order(task)
    if task.concurrency_key then add_to_tree(task, score) end
  elseif queue_state == 'sent' then
    score = rank_of(task) * RANK + score
    if task.queue_prefix ~= '' then call('SADD', key('queues'), task.queue_name) end
  elseif queue_state == 'runnable' and task.in_stage then
    score = score - RANK
    join_in_stage_queue(load_plan(task.plan), task.partition)
  elseif queue_state == 'blocked' then
    call('ZADD', key('plan', task.plan, 'blocked'), task.position, task.id)
  end
  if queue_state ~= 'ended' then call('ZADD', task.sorted_set, score, task.id) end
  if queue_state == 'ready' or queue_state == 'runnable' then join_run_queue(task.plan, task.partition) end
end

-- Brings back the branches that stepped aside for a group.
local function unpark(plan_id, group)
  local parked = key('plan', plan_id, 'aside', group)
  local found = call('ZRANGE', parked, 0, -1, 'WITHSCORES')
  for index = 1, #found, 2 do
    local partition, prefix = string.match(found[index], '^(.*)|(.*)$')
    list_prefixes(plan_id, partition, prefix, found[index + 1])
    join_run_queue(plan_id, partition)
  end
  if found[1] then call('DEL', parked) end
end

local function count_slots(task, slots)
  local in_flight = call('HINCRBY', key('plan', task.plan), 'in_flight', slots)
  for group in string.gmatch(task.concurrency_key or '', '%S+') do
    count(key('plan', task.plan, 'groups'), group, slots)
    if slots < 0 then unpark(task.plan, group) end
  end
  if slots > 0 then return end
  local plan = load_plan(task.plan)
  -- A plan that had a free slot all along has left no line for want of one.
  if in_flight + 1 == plan.max_concurrency then join_run_queues(plan) end
  if in_flight > 0 then return end
  for _, queue_prefix in ipairs(plan.queue_prefixes) do
    if first_ready(plan, FORWARD .. queue_prefix) then return end
  end
  mark_dirty(task.plan)
end

local function move(task, queue_state, score, why)
  local from, queue_states = task.queue_state, key('plan', task.plan, 'places')
  why = why or ''
  call('ZREM', task.sorted_set, task.id)
  if from == 'blocked' then call('ZREM', key('plan', task.plan, 'blocked'), task.id) end
  if from == 'ready' and task.concurrency_key then
    for _, direction in ipairs({FORWARD, UNDO}) do
      call('ZREM', prefix_key(task.plan, direction .. task.queue_prefix, task.concurrency_key), task.id)
    end
  end
  add_to_sorted_set(task, queue_state, score)
  count(queue_states, from .. ':' .. task.why, -1)
  count(queue_states, queue_state .. ':' .. why, 1)
  call('HSET', task.key, 'place', queue_state, 'why', why)
  task.queue_state, task.why = queue_state, why

  if (from == 'ended') ~= (queue_state == 'ended') and call('SISMEMBER', key('active'), task.plan) == 1 then
    add_unfinished(task.plan, queue_state == 'ended' and -1 or 1)
  end
  local slots = (HAS_SLOT[queue_state] and 1 or 0) - (HAS_SLOT[from] and 1 or 0)
  if slots ~= 0 then count_slots(task, slots) end
end
