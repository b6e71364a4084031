-- Wakes the Tasks that are due, hands out slots and locks, and marks Tasks as sent while the broker's queues have room.
-- Rollbacks go first. Partitions take turns, and so do the plans of one priority in a partition.
-- Each reason for which a Task may have to wait is a file in rules/.
-- Input: none.
-- Result: {ms until there may be more to admit or -1, {{task id, stage, epoch, tenant, phase, queue name, hook}, ...}}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/closures.lua
--- @include ledger/lua/admission/rules/queue_depth.lua
--- @include ledger/lua/admission/rules/rate.lua
--- @include ledger/lua/admission/rules/tenant_lock.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/admission/search_tree.lua
--- @include ledger/lua/admission/store_throttles.lua
--- @include ledger/lua/admission/throttles.lua
--- @include ledger/lua/admission/wake_sleepers.lua
--- @include ledger/lua/lib/alarms.lua
--- @include ledger/lua/lib/first_in_run_queue.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/hash_cache.lua
--- @include ledger/lua/lib/load_from.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/start_order.lua

-- After this many ms, admission checks again whether a usual queue has a worker.
local WORKER_CHECK_INTERVAL = 500
-- After this many ms, it checks again whether a freeze keeps a plan's `before` from beginning.
local FREEZE_CHECK_INTERVAL = 1000
-- What such a `before` waits for, as in domain/hook.py.
local FROZEN = 'a freeze to end'
-- Putting a Task to sleep counts as this many more tries, because it may have been matched against every pattern.
local TRIES_PER_SLEEPER = 3

local admitted, tries = {}, 0

-- Returns true if more may be due.
local function wake_tasks()
  local ids = due(key('waiting'), now)
  for _, id in ipairs(ids) do
    local task = load_from(key('waiting'), id)
    if task and task.hook and find_closure(task) then
      call('ZADD', key('waiting'), now + FREEZE_CHECK_INTERVAL, id)
      call('HSET', task.key, 'why', FROZEN)
    elseif task then
      move(task, 'runnable', now)
    end
  end
  return #ids == CHUNK
end

-- Returns true if more may be due.
local function wake_plans()
  local ids = due(key('paced'), now)
  for _, id in ipairs(ids) do
    call('ZREM', key('paced'), id)
    join_run_queues(load_plan(id))
  end
  return #ids == CHUNK
end

-- Returns the first ready Task that the start limits and its groups allow, or nil.
-- The second result is true if the search has only tidied up, and is to be repeated.
local function find_ready(plan, partition)
  local id, concurrency_key, tidied
  if plan.grouped then
    id, concurrency_key, tidied = search_tree(plan, partition)
  else
    id = first_ready(plan, partition)
  end
  if not id then return nil, tidied end

  local task = load_from(key('plan', plan.id, partition .. 'ready'), id)
  if not task and concurrency_key then call('ZREM', prefix_key(plan.id, partition, concurrency_key), id) end
  return task, not task
end

-- Gets a Task that a closure stops out of the way. Returns whether its plan may have others to start.
local function put_to_sleep(task, closure, ends_at)
  if closure == WHOLE_PLAN then
    -- Tasks that have begun come first, so all that follow are frozen too. They need not be moved.
    set_alarm(task.plan, ends_at)
    return false
  end
  task.closure = closure
  move(task, 'asleep', ends_at)
  tries = tries + TRIES_PER_SLEEPER
  return true
end

-- Returns the plan's next Task or nil, and whether the plan stays in the run queue.
local function next_task(plan, cursor)
  local partition, in_stage_only = cursor.partition, cursor.terms == IN_STAGE
  if waits_for_worker(plan, partition) then
    try_again_at(plan, now + WORKER_CHECK_INTERVAL)
    return nil, false
  end

  -- Runnable Tasks have their slots already, so no throttle applies to them.
  local runnable = key('plan', plan.id, partition .. 'runnable')
  local id = due(runnable, in_stage_only and LAST_IN_STAGE_SCORE or '+inf', 1)[1]
  if id then return load_from(runnable, id), true end
  if in_stage_only then return nil, false end

  local task, tidied
  -- A plan without a slot is throttled whichever Task is next, so the search is spared.
  if plan.has_slot then task, tidied = find_ready(plan, partition) end
  if tidied then return nil, true end
  if task then
    local closure, ends_at = find_closure(task)
    if closure then return nil, put_to_sleep(task, closure, ends_at) end
  end
  if task and not find_throttle(plan, partition, task) then return task, true end
  store_throttles(plan, {partition}, task)
  return nil, false
end

-- Returns the first plan in a run queue whose priority has room in the broker's queue, or nil.
local function next_plan(cursor)
  while true do
    local id, rank = first_in_run_queue(cursor.partition, cursor.rank)
    if not id then return nil end
    if rank ~= cursor.rank or not cursor.room then
      cursor.rank = rank
      cursor.room, cursor.terms = room(queue_of(cursor.partition), rank)
    end
    if cursor.terms == IN_STAGE then
      local in_stage_queue = key(cursor.partition .. IN_STAGE)
      id = call('ZRANGEBYSCORE', in_stage_queue, rank * RANK, (rank + 1) * RANK - 1, 'LIMIT', 0, 1)[1]
    end
    if id and cursor.room > 0 then return load_plan(id) end
    cursor.rank, cursor.room = rank + 1, nil
  end
end

local function mark_sent(task, plan, cursor)
  -- A Task that is sent without its tenant is about to be ended, so it takes no token.
  if task.queue_state == 'ready' and needs_token(task, plan) and holder(task) == task.id then
    take_token(plan, ADMISSION_BUCKET)
  end
  if cursor.terms == AGED then
    local claims = call('HGET', key('fleet'), task.queue .. 'turns') or 0
    call('HSET', key('fleet'), task.queue .. AGED .. cursor.rank, claims)
  end
  if plan.queue_prefixes[2] then call('HSET', key('plan', plan.id), 'last_route', task.queue_prefix) end
  move(task, 'sent', now)
  local epoch = call('HINCRBY', task.key, 'ticket', 1)
  admitted[#admitted + 1] = {task.id, task.stage, epoch, task.tenant, task.phase, task.queue_name, task.hook or ''}
  cursor.room = cursor.room - 1
end

-- Tries to send one Task of the plan, and moves the plan to the back of the run queue or out of it.
-- Returns true if it sent one.
local function admit_one(cursor, plan)
  local task, stays = next_task(plan, cursor)
  local run_queue = key(cursor.partition .. (cursor.terms == IN_STAGE and IN_STAGE or 'admissible'))
  if not stays then
    call('ZREM', run_queue, plan.id)
    return false
  end
  local order = serial()
  call('ZADD', run_queue, cursor.rank * RANK + order, plan.id)
  if not (task and take_tenant_or_wait(task, plan)) then return false end
  mark_sent(task, plan, cursor)
  call('ZADD', key('lanes'), order, cursor.partition)
  return true
end

-- Returns a cursor for each partition that has plans to admit: those of undos, and those that go forward.
-- A cursor has the rank that admission has reached, and that rank's `room` and `terms`.
local function open_cursors()
  local undoing, forward = {}, {}
  for _, partition in ipairs(call('ZRANGE', key('lanes'), 0, CHUNK - 1)) do
    if call('EXISTS', key(partition .. 'admissible')) == 0 then
      call('ZREM', key('lanes'), partition)
    elseif is_unserved(partition) then
      call('ZADD', key('lanes'), serial(), partition)
    else
      table.insert(undoes(partition) and undoing or forward, {partition = partition, rank = 0})
    end
  end
  return undoing, forward
end

-- Returns true if it stopped only because it had done a chunk of work.
local function admit_chunk()
  for _, cursors in ipairs({open_cursors()}) do
    while cursors[1] and tries < CHUNK do
      local plan = next_plan(cursors[1])
      if not plan then
        table.remove(cursors, 1)
      else
        tries = tries + 1
        -- A partition stays in front until it has sent a Task.
        if admit_one(cursors[1], plan) then table.insert(cursors, (table.remove(cursors, 1))) end
      end
    end
  end
  return tries >= CHUNK
end

local function time_until_due()
  local soonest = NEVER
  for _, name in ipairs({'waiting', 'paced', 'alarms'}) do
    local _, time = unpack(call('ZRANGE', key(name), 0, 0, 'WITHSCORES'))
    if time then soonest = math.min(soonest, tonumber(time)) end
  end
  if soonest >= NEVER then return -1 end
  return math.max(0, soonest - now)
end

return with_hash_cache(function()
  local more_tasks = wake_tasks()
  local more_plans = wake_plans()
  wake_sleepers()
  local more_to_admit = admit_chunk()
  if more_tasks or more_plans or more_to_admit then return {0, admitted} end
  return {time_until_due(), admitted}
end)
