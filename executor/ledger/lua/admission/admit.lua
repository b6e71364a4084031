-- Wakes the Tasks that are due, hands out slots and locks, and marks Tasks as sent while the windows have room.
-- Rollbacks go first. Lanes take turns, and so do the plans of one priority in a lane.
-- Result: {ms until there may be more or -1, {{task id, stage, ticket, tenant, phase, queue}, ...}}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/first_with_room.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/load_from.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/rate.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/take_lock.lua
--- @include ledger/lua/lib/window.lua
--- @include ledger/lua/lib/workers.lua

-- How soon to look again whether a usual queue has a worker.
local UNSERVED = 500

local woken = due(key('waiting'), now)
for _, id in ipairs(woken) do
  local task = load_from(key('waiting'), id)
  if task then move(task, 'runnable', now) end
end
local resumed = due(key('paced'), now)
for _, id in ipairs(resumed) do
  call('ZREM', key('paced'), id)
  join_run_queues(load_plan(id))
end

local function start(task, plan)
  if keep_lock(task) or (not task.begun and take_lock(task)) then return true end
  if task.begun or (plan.skip and task.fresh) then
    -- Its claim finds that it has no lock, and the worker ends it.
    call('HSET', task.key, 'rival', holder(task) or '')
    return true
  end
  move(task, 'blocked', waiter_order(task, plan))
end

local function come_back(plan, delay)
  call('ZADD', key('paced'), 'LT', now + delay, plan.id)
  return nil
end

-- The plan's next Task. Or nil, and true if it is worth asking again.
local function next_task(plan, cursor)
  local partition = cursor.partition
  if not may_use(plan, partition) then return come_back(plan, UNSERVED) end
  local runnable = key('plan', plan.id, partition .. 'runnable')
  local id, concurrency_key = due(runnable, cursor.terms == IN_STAGE and -1 or '+inf', 1)[1]
  if id then return load_from(runnable, id), true end
  if cursor.terms == IN_STAGE or not plan.has_slot then return nil end

  if plan.grouped then id, concurrency_key = first_with_room(plan, partition) else id = first_ready(plan, partition) end
  if not id then return nil, concurrency_key end
  local task = load_from(key('plan', plan.id, partition .. 'ready'), id)
  if not task and concurrency_key then call('ZREM', prefix_key(plan.id, partition, concurrency_key), id) end
  local wait = task and is_paced(task, plan) and wait_for_token(plan, ADMITTED) or 0
  if wait > 0 then return come_back(plan, wait) end
  return task, true
end

-- The first plan in line whose priority has room.
local function next_plan(cursor)
  while true do
    local id, rank = first_in_run_queue(cursor.partition, cursor.rank)
    if not id then return nil end
    if rank ~= cursor.rank or not cursor.room then
      cursor.rank = rank
      cursor.room, cursor.terms = room(queue_of(cursor.partition), rank)
    end
    if cursor.terms == IN_STAGE then
      id = call('ZRANGEBYSCORE', key(cursor.partition .. IN_STAGE), rank * RANK, (rank + 1) * RANK - 1, 'LIMIT', 0, 1)[1]
    end
    if id and cursor.room > 0 then return load_plan(id) end
    cursor.rank, cursor.room = rank + 1, nil
  end
end

local admitted = {}
local function send(task, plan, cursor)
  if task.queue_state == 'ready' and is_paced(task, plan) and holder(task) == task.id then take_token(plan, ADMITTED) end
  if cursor.terms == AGED then note_claims(task.queue, AGED .. cursor.rank) end
  if plan.queue_prefixes[2] then call('HSET', key('plan', plan.id), 'last_route', task.queue_prefix) end
  move(task, 'sent', now)
  local epoch = call('HINCRBY', task.key, 'ticket', 1)
  admitted[#admitted + 1] = {task.id, task.stage, epoch, task.tenant, task.phase, task.queue_name}
  cursor.room = cursor.room - 1
end

local function admit_one(cursor, plan)
  local task, again = next_task(plan, cursor)
  local run_queue = key(cursor.partition .. (cursor.terms == IN_STAGE and IN_STAGE or 'admissible'))
  if not again then return call('ZREM', run_queue, plan.id) end
  local order = serial()
  call('ZADD', run_queue, cursor.rank * RANK + order, plan.id)
  if task and start(task, plan) then
    send(task, plan, cursor)
    call('ZADD', key('lanes'), order, cursor.partition)
  end
end

local undoing, forward = {}, {}
for _, partition in ipairs(call('ZRANGE', key('lanes'), 0, CHUNK - 1)) do
  if call('EXISTS', key(partition .. 'admissible')) == 0 then
    call('ZREM', key('lanes'), partition)
  elseif is_closed(partition) then
    call('ZADD', key('lanes'), serial(), partition)
  else
    table.insert(undoes(partition) and undoing or forward, {partition = partition, rank = 0})
  end
end

local steps = 0
for _, cursors in ipairs({undoing, forward}) do
  while cursors[1] and steps < CHUNK do
    local cursor = cursors[1]
    local plan, sent = next_plan(cursor), #admitted
    if plan then
      steps = steps + 1
      admit_one(cursor, plan)
    end
    -- A lane keeps its turn until it has sent a Task.
    if not plan or #admitted > sent then table.remove(cursors, 1) end
    if #admitted > sent then cursors[#cursors + 1] = cursor end
  end
end

if steps == CHUNK or #woken == CHUNK or #resumed == CHUNK then return {0, admitted} end
local next_in = -1
for _, timed in ipairs({'waiting', 'paced'}) do
  local time = call('ZRANGE', key(timed), 0, 0, 'WITHSCORES')[2]
  local left = time and math.max(0, tonumber(time) - now)
  if left and (next_in < 0 or left < next_in) then next_in = left end
end
return {next_in, admitted}
