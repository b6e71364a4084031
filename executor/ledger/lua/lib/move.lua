-- Moves a Task from one queue state to another, and keeps up all that depends on it: the sorted sets, the plan's
-- counters and slots, the run queues, and the stored throttles.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/store_throttles.lua
--- @include ledger/lua/lib/alarms.lua
--- @include ledger/lua/lib/asleep.lua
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
  if task.direction == UNDO then return 0 end
  return tonumber(call('HGET', key('plan', task.plan), 'rank') or LOWEST_RANK)
end

local function add_to_ready(task)
  local order = start_order(task)
  if task.concurrency_key then add_to_tree(task, order) end
  call('ZADD', task.sorted_set, order, task.id)
  local plan = load_plan(task.plan)
  join_run_queue(task.plan, task.partition, plan)
  store_throttles(plan, {task.partition})
end

local function add_to_runnable(task, time)
  if task.in_stage then join_in_stage_queue(load_plan(task.plan), task.partition) end
  -- Tasks in the middle of a stage go first.
  call('ZADD', task.sorted_set, task.in_stage and time - RANK or time, task.id)
  join_run_queue(task.plan, task.partition)
end

local function add_to_asleep(task, wakes_at)
  call('HSET', task.key, 'closure', task.closure)
  add_sleeper(task.plan, task.closure, start_order(task), task.id)
  if awaited_plan(task.closure) then call('SADD', key('dependents', task.tenant), task.id) end
  set_alarm(task.plan, wakes_at)
end

-- `score` is a time, except for a blocked Task (see waiter_order). A ready or ended Task needs none.
local function add_to_sorted_set(task, queue_state, score)
  task.sorted_set = sorted_set_of(task, queue_state)
  if queue_state == 'ready' then
    add_to_ready(task)
  elseif queue_state == 'runnable' then
    add_to_runnable(task, score)
  elseif queue_state == 'sent' then
    if task.queue_prefix ~= '' then call('SADD', key('queues'), task.queue_name) end
    call('ZADD', task.sorted_set, rank_of(task) * RANK + score, task.id)
  elseif queue_state == 'blocked' then
    call('ZADD', key('plan', task.plan, 'blocked'), task.position, task.id)
    call('ZADD', task.sorted_set, score, task.id)
  elseif queue_state == 'asleep' then
    add_to_asleep(task, score)
  elseif queue_state ~= 'ended' then
    call('ZADD', task.sorted_set, score, task.id)
  end
end

local function remove_from_sorted_set(task)
  call('ZREM', task.sorted_set, task.id)
  if task.queue_state == 'blocked' then call('ZREM', key('plan', task.plan, 'blocked'), task.id) end
  if task.queue_state == 'asleep' then
    forget_if_empty(task.plan, task.closure)
    if awaited_plan(task.closure) then call('SREM', key('dependents', task.tenant), task.id) end
  end
  if task.queue_state == 'ready' and task.concurrency_key then
    -- The Task may have changed its direction since it was added.
    for _, direction in ipairs({FORWARD, UNDO}) do
      call('ZREM', prefix_key(task.plan, direction .. task.queue_prefix, task.concurrency_key), task.id)
    end
  end
end

-- Puts the prefixes that were parked for a group back in the tree.
local function unpark(plan, group)
  local parked = key('plan', plan.id, 'aside', group)
  local found, partitions = call('ZRANGE', parked, 0, -1, 'WITHSCORES'), {}
  if not found[1] then return end
  for index = 1, #found, 2 do
    local partition, prefix = string.match(found[index], '^(.*)|(.*)$')
    list_prefixes(plan.id, partition, prefix, found[index + 1])
    if not partitions[partition] then
      partitions[partition] = true
      partitions[#partitions + 1] = partition
      join_run_queue(plan.id, partition, plan)
    end
  end
  call('DEL', parked)
  store_throttles(plan, partitions)
end

local function take_slot(task)
  call('HINCRBY', key('plan', task.plan), 'in_flight', 1)
  for group in groups_of(task) do count(key('plan', task.plan, 'groups'), group, 1) end
  local plan = load_plan(task.plan)
  if not plan.has_slot then store_throttles(plan, partitions_of(plan)) end
end

local function has_task_to_start(plan)
  for _, queue_prefix in ipairs(plan.queue_prefixes) do
    if first_ready(plan, FORWARD .. queue_prefix) then return true end
  end
  return false
end

local function free_slot(task)
  local in_flight = call('HINCRBY', key('plan', task.plan), 'in_flight', -1)
  local plan = load_plan(task.plan)
  for group in groups_of(task) do
    count(key('plan', task.plan, 'groups'), group, -1)
    unpark(plan, group)
  end
  -- Only a plan that was full has left the run queues, so only that one needs adding again.
  if in_flight + 1 == plan.max_concurrency then join_run_queues(plan) end
  -- A plan with nothing left to run may be able to open a wave, or to end.
  if in_flight <= 0 and not has_task_to_start(plan) then mark_dirty(task.plan) end
end

local function set_queue_state(task, queue_state, score, why)
  remove_from_sorted_set(task)
  add_to_sorted_set(task, queue_state, score)
  call('HSET', task.key, 'place', queue_state, 'why', why)
  task.queue_state, task.why = queue_state, why
end

-- A hook needs no slot, and counts nowhere. Its plan acts on what it has done or found.
local function move_hook(task, queue_state, score, why)
  if queue_state == 'ready' then queue_state, score = 'runnable', now end
  set_queue_state(task, queue_state, score, why)
  if queue_state == 'waiting' or queue_state == 'ended' then mark_dirty(task.plan) end
end

-- `why` is the Task's own reason for its new queue state, such as what a waiting step waits for.
local function move(task, queue_state, score, why)
  why = why or ''
  if task.hook then return move_hook(task, queue_state, score, why) end
  local from, old_why, counters = task.queue_state, task.why, key('plan', task.plan, 'places')
  set_queue_state(task, queue_state, score, why)
  count(counters, from .. ':' .. old_why, -1)
  count(counters, queue_state .. ':' .. why, 1)

  local had_ended, has_ended = from == 'ended', queue_state == 'ended'
  if had_ended ~= has_ended and call('SISMEMBER', key('active'), task.plan) == 1 then
    add_unfinished(task.plan, has_ended and -1 or 1)
  end
  if HAS_SLOT[queue_state] and not HAS_SLOT[from] then take_slot(task) end
  if HAS_SLOT[from] and not HAS_SLOT[queue_state] then free_slot(task) end
end
