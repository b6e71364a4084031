-- Wakes the Tasks that are due, hands out slots and locks, and marks Tasks as sent while the windows have room.
-- Rollbacks go first. Lanes take turns, and so do the plans of one priority in a lane.
-- Result: {ms until there may be more or -1, {{task id, stage, ticket, tenant, phase, queue}, ...}}.

-- The pump comes by at least this often.
local BURST = 100

local woken = due(key('waiting'), now)
for _, id in ipairs(woken) do
  local task = load_from(key('waiting'), id)
  if task then move(task, 'runnable', now) end
end
for _, id in ipairs(due(key('paced'), now)) do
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

-- The plan's next Task. Or nil, and true if it is worth asking again.
local function next_task(plan, line)
  local lane = line.lane
  local runnable = key('plan', plan.id, lane .. 'runnable')
  local id, again = due(runnable, line.only_in_stage and -1 or '+inf', 1)[1], false
  if id then return load_from(runnable, id), true end
  if line.only_in_stage or not plan.has_slot then return nil end
  if plan.grouped then id, again = first_with_room(plan, lane) else id = first_ready(plan, lane) end
  if not id then return nil, again end
  local task = load_from(key('plan', plan.id, lane .. 'ready'), id)
  if not task and plan.grouped then
    call('ZREM', key('plan', plan.id, lane .. 'class', first(key('plan', plan.id, lane .. 'heads'))), id)
  end
  return task, true
end

-- The first plan in line whose priority has room.
local function next_plan(line)
  while true do
    local id, rank = first_in_line(line.lane, line.rank)
    if not id then return nil end
    if rank ~= line.rank or not line.room then
      line.rank = rank
      line.room, line.only_in_stage = room(queue_of(line.lane), rank)
    end
    if line.room > 0 then return load_plan(id) end
    line.rank, line.room = rank + 1, nil
  end
end

local orders = {}
local function take_turn(line, plan)
  local admissible = key(line.lane .. 'admissible')
  local task, again = next_task(plan, line)
  local take_token
  if task and task.place == 'ready' and is_paced(task, plan) then
    local wait
    wait, take_token = bucket(plan, 'admitted_until', BURST)
    if wait > 0 then
      call('ZADD', key('paced'), now + wait, plan.id)
      task, again = nil, false
    end
  end
  if not (task or again or line.only_in_stage) then return call('ZREM', admissible, plan.id) end

  local order = serial()
  call('ZADD', admissible, line.rank * RANK + order, plan.id)
  if task and start(task, plan) then
    if take_token then take_token() end
    move(task, 'sent', now)
    local ticket = call('HINCRBY', task.key, 'ticket', 1)
    orders[#orders + 1] = {task.id, task.stage, ticket, task.tenant, task.phase, task.queue_name}
    call('ZADD', key('lanes'), order, line.lane)
    line.room = line.room - 1
  elseif not again then
    line.room = 0
  end
end

local undoing, forward = {}, {}
for _, lane in ipairs(call('ZRANGE', key('lanes'), 0, CHUNK - 1)) do
  if call('EXISTS', key(lane .. 'admissible')) == 0 then
    call('ZREM', key('lanes'), lane)
  elseif string.find(lane, 'to:') and not served(queue_of(lane)) then
    -- Its Tasks would take slots and tenants that others can use.
    call('ZADD', key('lanes'), serial(), lane)
  else
    table.insert(undoes(lane) and undoing or forward, {lane = lane, rank = 0})
  end
end

local steps = 0
for _, lines in ipairs({undoing, forward}) do
  while lines[1] and steps < CHUNK do
    local line = table.remove(lines, 1)
    local plan = next_plan(line)
    if plan then
      steps = steps + 1
      take_turn(line, plan)
      lines[#lines + 1] = line
    end
  end
end

if steps == CHUNK or #woken == CHUNK then return {0, orders} end
local next_in = -1
for _, timed in ipairs({'waiting', 'paced'}) do
  local time = call('ZRANGE', key(timed), 0, 0, 'WITHSCORES')[2]
  local left = time and math.max(0, tonumber(time) - now)
  if left and (next_in < 0 or left < next_in) then next_in = left end
end
return {next_in, orders}
