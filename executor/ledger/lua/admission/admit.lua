-- Wakes the Tasks that are due, hands out slots and locks, and marks Tasks as sent while the windows have room.
-- Rollbacks go first. Lanes take turns, and so do the plans of one priority in a lane.
-- Result: {ms until there may be more or -1, {{task id, stage, ticket, tenant, phase, queue}, ...}}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/first_with_room.lua
--- @include ledger/lua/lib/groups.lua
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
  offer_slots(load_plan(id))
end

local function start(task, plan)
  if keep_lock(task) or (not task.begun and take_lock(task)) then return true end
  if task.begun or (plan.skip and task.fresh) then
    -- Its claim finds that it has no lock, and the worker ends it.
    call('HSET', task.key, 'rival', holder(task) or '')
    return true
  end
  move(task, 'blocked', place_in_queue(task, plan))
end

local function come_back(plan, delay)
  call('ZADD', key('paced'), 'LT', now + delay, plan.id)
  return nil
end

-- The plan's next Task. Or nil, and true if it is worth asking again.
local function next_task(plan, line)
  local lane = line.lane
  if not may_use(plan, lane) then return come_back(plan, UNSERVED) end
  local runnable = key('plan', plan.id, lane .. 'runnable')
  local id, class = due(runnable, line.terms == IN_STAGE and -1 or '+inf', 1)[1]
  if id then return load_from(runnable, id), true end
  if line.terms == IN_STAGE or not plan.has_slot then return nil end

  if plan.grouped then id, class = first_with_room(plan, lane) else id = first_ready(plan, lane) end
  if not id then return nil, class end
  local task = load_from(key('plan', plan.id, lane .. 'ready'), id)
  if not task and class then call('ZREM', branch_key(plan.id, lane, class), id) end
  local wait = task and is_paced(task, plan) and wait_for_token(plan, ADMITTED) or 0
  if wait > 0 then return come_back(plan, wait) end
  return task, true
end

-- The first plan in line whose priority has room.
local function next_plan(line)
  while true do
    local id, rank = first_in_line(line.lane, line.rank)
    if not id then return nil end
    if rank ~= line.rank or not line.room then
      line.rank = rank
      line.room, line.terms = room(queue_of(line.lane), rank)
    end
    if line.terms == IN_STAGE then
      id = call('ZRANGEBYSCORE', key(line.lane .. IN_STAGE), rank * RANK, (rank + 1) * RANK - 1, 'LIMIT', 0, 1)[1]
    end
    if id and line.room > 0 then return load_plan(id) end
    line.rank, line.room = rank + 1, nil
  end
end

local orders = {}
local function send(task, plan, line)
  if task.place == 'ready' and is_paced(task, plan) and holder(task) == task.id then take_token(plan, ADMITTED) end
  if line.terms == AGED then note_turn(task.queue, AGED .. line.rank) end
  if plan.routes[2] then call('HSET', key('plan', plan.id), 'last_route', task.route) end
  move(task, 'sent', now)
  local ticket = call('HINCRBY', task.key, 'ticket', 1)
  orders[#orders + 1] = {task.id, task.stage, ticket, task.tenant, task.phase, task.queue_name}
  line.room = line.room - 1
end

local function take_turn(line, plan)
  local task, again = next_task(plan, line)
  local own_line = key(line.lane .. (line.terms == IN_STAGE and IN_STAGE or 'admissible'))
  if not again then return call('ZREM', own_line, plan.id) end
  local order = serial()
  call('ZADD', own_line, line.rank * RANK + order, plan.id)
  if task and start(task, plan) then
    send(task, plan, line)
    call('ZADD', key('lanes'), order, line.lane)
  end
end

local undoing, forward = {}, {}
for _, lane in ipairs(call('ZRANGE', key('lanes'), 0, CHUNK - 1)) do
  if call('EXISTS', key(lane .. 'admissible')) == 0 then
    call('ZREM', key('lanes'), lane)
  elseif is_closed(lane) then
    call('ZADD', key('lanes'), serial(), lane)
  else
    table.insert(undoes(lane) and undoing or forward, {lane = lane, rank = 0})
  end
end

local steps = 0
for _, lines in ipairs({undoing, forward}) do
  while lines[1] and steps < CHUNK do
    local line = lines[1]
    local plan, sent = next_plan(line), #orders
    if plan then
      steps = steps + 1
      take_turn(line, plan)
    end
    -- A lane keeps its turn until it has sent a Task.
    if not plan or #orders > sent then table.remove(lines, 1) end
    if #orders > sent then lines[#lines + 1] = line end
  end
end

if steps == CHUNK or #woken == CHUNK or #resumed == CHUNK then return {0, orders} end
local next_in = -1
for _, timed in ipairs({'waiting', 'paced'}) do
  local time = call('ZRANGE', key(timed), 0, 0, 'WITHSCORES')[2]
  local left = time and math.max(0, tonumber(time) - now)
  if left and (next_in < 0 or left < next_in) then next_in = left end
end
return {next_in, orders}
