-- Every unfinished Task stands in exactly one sorted set, its place. Its place says whether it has a slot.
local HAS_SLOT = {runnable = true, sent = true, leased = true, waiting = true}

local function shelf(task, place)
  if place == 'ready' or place == 'runnable' then return key('plan', task.plan, task.lane .. place) end
  if place == 'held' then return key('plan', task.plan, place) end
  if place == 'blocked' then return key('waiters', task.tenant) end
  return key(place == 'sent' and task.queue .. place or place)
end

local function set_course(task, phase, begun, used, deadline)
  task.phase, task.begun, task.fresh, task.in_stage = phase or 'stages', begun == '1', used ~= '1', deadline and true
  task.track = phase == 'rollback' and UNDO or FORWARD
  task.lane = task.track .. task.route
  task.queue = queue_of(task.lane)
end

-- Further fields that are named come back beside the Task, which spares a second read.
local function load_task(id, ...)
  local hash = key('task', id)
  local stored = call('HMGET', hash,
    'tenant', 'place', 'why', 'stage', 'ticket', 'token', 'phase', 'begun', 'used', 'deadline', 'queue', 'class', ...)
  if not (stored[1] and stored[2]) then return nil end
  local plan, position = string.match(id, '^(.*)%-(%d+)$')
  local task = {
    id = id, key = hash, plan = plan, position = tonumber(position),
    tenant = stored[1], place = stored[2], why = stored[3] or '',
    stage = tonumber(stored[4] or 0), ticket = tonumber(stored[5] or 0), token = stored[6],
    queue_name = stored[11] or '', route = route_of(stored[11]), class = stored[12],
    -- Named here so that the table is made at its full size.
    phase = false, begun = false, fresh = false, shelf = false,
  }
  set_course(task, stored[7], stored[8], stored[9], stored[10])
  task.shelf = shelf(task, task.place)
  return task, unpack(stored, 13)
end

-- For a Task that was found on a shelf. If its record has been lost, it must not hold up those behind it.
local function load_from(zset, id)
  local task = load_task(id)
  if task and task.shelf == zset then return task end
  call('ZREM', zset, id)
end

local function rank_of(task)
  return task.track == UNDO and 0 or tonumber(call('HGET', key('plan', task.plan), 'rank') or LOWEST)
end

-- Its score among those that are ready. Tasks that have started before go ahead of every wave and budget, and
-- those that go on ahead of those that start again, which may have to wait for the rate.
-- Rollbacks go last position first, after those that hold their tenants.
local function turn(task)
  if task.track == FORWARD then return task.fresh and task.position or task.position - (task.begun and 2 or 1) * AHEAD end
  return -task.position - (call('HGET', key('holders'), task.tenant) == task.id and AHEAD or 0)
end

local function may_start(task, plan)
  return task.track == UNDO or turn(task) < plan.limit
end

-- `rate` holds back only Tasks that start. Those that go on, and rollbacks, do not wait for it.
local function is_paced(task, plan)
  return plan.pace > 0 and task.track == FORWARD and not task.begun
end

local function first_ready(plan, lane)
  return due(key('plan', plan.id, lane .. 'ready'), limit_in(lane, plan), 1)[1]
end

-- Marks a plan for a look: it may be able to open a wave, begin its rollback, or end.
local nudged = {}
local function nudge(plan_id)
  call('HINCRBY', key('plan', plan_id), 'nudges', 1)
  call('ZADD', key('due'), now, plan_id)
  nudged[plan_id] = true
end

-- Messages are filed by rank, and then by time. Of the runnable Tasks, those within a stage go first.
local function shelve(task, place, score)
  task.shelf = shelf(task, place)
  if place == 'ready' then
    score = turn(task)
    if task.class then file_by_class(task, score) end
  elseif place == 'sent' then
    score = rank_of(task) * RANK + score
    if task.route ~= '' then call('SADD', key('queues'), task.queue_name) end
  elseif place == 'runnable' and task.in_stage then
    score = score - RANK
    offer_in_stage(load_plan(task.plan), task.lane)
  elseif place == 'blocked' then
    call('ZADD', key('plan', task.plan, 'blocked'), task.position, task.id)
  end
  if place ~= 'ended' then call('ZADD', task.shelf, score, task.id) end
  if place == 'ready' or place == 'runnable' then offer(task.plan, task.lane) end
end

local function count_slots(task, slots)
  local in_flight = call('HINCRBY', key('plan', task.plan), 'in_flight', slots)
  for group in string.gmatch(task.class or '', '%S+') do
    count(key('plan', task.plan, 'groups'), group, slots)
    if slots < 0 then wake_group(task.plan, group) end
  end
  if slots > 0 then return end
  local plan = load_plan(task.plan)
  -- A plan that had a free slot all along has left no line for want of one.
  if in_flight + 1 == plan.max_concurrency then offer_slots(plan) end
  if in_flight > 0 then return end
  for _, route in ipairs(plan.routes) do
    if first_ready(plan, FORWARD .. route) then return end
  end
  nudge(task.plan)
end

local function move(task, place, score, why)
  local from, places = task.place, key('plan', task.plan, 'places')
  why = why or ''
  call('ZREM', task.shelf, task.id)
  if from == 'blocked' then call('ZREM', key('plan', task.plan, 'blocked'), task.id) end
  if from == 'ready' and task.class then
    for _, track in ipairs({FORWARD, UNDO}) do
      call('ZREM', branch_key(task.plan, track .. task.route, task.class), task.id)
    end
  end
  shelve(task, place, score)
  count(places, from .. ':' .. task.why, -1)
  count(places, place .. ':' .. why, 1)
  call('HSET', task.key, 'place', place, 'why', why)
  task.place, task.why = place, why

  if (from == 'ended') ~= (place == 'ended') and call('SISMEMBER', key('active'), task.plan) == 1 then
    add_unfinished(task.plan, place == 'ended' and -1 or 1)
  end
  local slots = (HAS_SLOT[place] and 1 or 0) - (HAS_SLOT[from] and 1 or 0)
  if slots ~= 0 then count_slots(task, slots) end
end
