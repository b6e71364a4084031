-- Every unfinished Task stands in exactly one sorted set, its place. Its place says whether it has a slot.
local HAS_SLOT = {runnable = true, sent = true, leased = true, waiting = true}
-- Rollbacks have their own queue, and so their own way to it: a backlog on one track must not hold up the other.
local UNDO, FORWARD = 'undo:', ''
-- More than any position.
local AHEAD = 1e6

local function shelf(task, place)
  if place == 'ready' or place == 'runnable' then return key('plan', task.plan, task.track .. place) end
  if place == 'held' then return key('plan', task.plan, place) end
  if place == 'blocked' then return key('waiters', task.tenant) end
  return key(place == 'sent' and task.track .. place or place)
end

local function set_course(task, phase, begun, used)
  task.phase, task.begun, task.fresh = phase or 'stages', begun == '1', used ~= '1'
  task.track = phase == 'rollback' and UNDO or FORWARD
end

local function load_task(id)
  local task = {id = id, key = key('task', id)}
  local stored = call('HMGET', task.key, 'tenant', 'place', 'why', 'stage', 'ticket', 'token', 'phase', 'begun', 'used')
  if not stored[1] then return nil end
  task.tenant, task.place, task.why = stored[1], stored[2], stored[3] or ''
  task.stage, task.ticket, task.token = tonumber(stored[4] or 0), tonumber(stored[5] or 0), stored[6]
  local plan, position = string.match(id, '^(.*)%-(%d+)$')
  task.plan, task.position = plan, tonumber(position)
  set_course(task, stored[7], stored[8], stored[9])
  task.shelf = shelf(task, task.place)
  return task
end

local function load_plan(id)
  local stored = call('HMGET', key('plan', id),
    'gate', 'max_concurrency', 'in_flight', 'rank', 'serial', 'skip', 'open_until', 'halted')
  return {
    gate = stored[1],
    has_slot = tonumber(stored[3] or 0) < tonumber(stored[2]),
    rank = tonumber(stored[4]) * RANK,
    serial = tonumber(stored[5]),
    skip = stored[6] == '1',
    -- A forward Task may start if its turn comes before this.
    limit = stored[1] ~= 'open' and -2 * AHEAD or stored[8] and 0 or tonumber(stored[7]),
  }
end

-- Its score among those that are ready. Tasks that have started before go ahead of every wave and budget.
-- Rollbacks go last position first, after those that hold their tenants.
local function turn(task)
  if task.track == FORWARD then return task.fresh and task.position or task.position - AHEAD end
  return -task.position - (call('HGET', key('holders'), task.tenant) == task.id and AHEAD or 0)
end

local function may_start(task, plan)
  return task.track == UNDO or turn(task) < plan.limit
end

local function first_ready(plan_id, plan, track)
  local limit = track == UNDO and '+inf' or '(' .. plan.limit
  return due(key('plan', plan_id, track .. 'ready'), limit, 1)[1]
end

-- Puts a plan in line for admission, behind the others of its priority.
local function offer(plan_id, track)
  if call('ZSCORE', key(track .. 'admissible'), plan_id) then return end
  call('ZADD', key(track .. 'admissible'), load_plan(plan_id).rank + serial(), plan_id)
end

local function offer_slots(plan_id)
  offer(plan_id, FORWARD)
  if call('EXISTS', key('plan', plan_id, UNDO .. 'ready')) == 1 then offer(plan_id, UNDO) end
end

-- Marks a plan for a look: it may be able to open a wave, begin its rollback, or end.
local nudged = {}
local function nudge(plan_id)
  call('HINCRBY', key('plan', plan_id), 'nudges', 1)
  call('ZADD', key('due'), now, plan_id)
  nudged[plan_id] = true
end

local function move(task, place, score, why)
  local from, places = task.place, key('plan', task.plan, 'places')
  why = why or ''
  call('ZREM', task.shelf, task.id)
  task.shelf = shelf(task, place)
  if place ~= 'ended' then call('ZADD', task.shelf, place == 'ready' and turn(task) or score, task.id) end
  if from == 'blocked' then call('ZREM', key('plan', task.plan, 'blocked'), task.id) end
  if place == 'blocked' then call('ZADD', key('plan', task.plan, 'blocked'), task.position, task.id) end
  count(places, from .. ':' .. task.why, -1)
  count(places, place .. ':' .. why, 1)
  call('HSET', task.key, 'place', place, 'why', why)
  task.place, task.why = place, why

  if place == 'ready' or place == 'runnable' then offer(task.plan, task.track) end
  local slots = (HAS_SLOT[place] and 1 or 0) - (HAS_SLOT[from] and 1 or 0)
  if slots == 0 then return end
  local in_flight = call('HINCRBY', key('plan', task.plan), 'in_flight', slots)
  if slots < 0 then offer_slots(task.plan) end
  if in_flight == 0 and not first_ready(task.plan, load_plan(task.plan), FORWARD) then nudge(task.plan) end
end

-- How many more messages may be sent. The window holds enough to keep the workers busy, and no more.
-- It is refilled once it is half empty, so that Tasks go out in groups.
local function room(track)
  local window = math.max(16, 2 * tonumber(call('HGET', key('fleet'), track .. 'capacity') or 0))
  local unclaimed = call('ZCARD', key(track .. 'sent'))
  return unclaimed * 2 <= window and window - unclaimed or 0
end
