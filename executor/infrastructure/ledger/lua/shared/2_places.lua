-- Every unfinished Task stands in exactly one sorted set, its place. Its place says whether it has a slot.
local HAS_SLOT = {runnable = true, sent = true, leased = true, waiting = true}

local function load_task(id)
  local task = {id = id, key = key('task', id)}
  local stored = call('HMGET', task.key, 'tenant', 'place', 'why', 'status', 'stage', 'ticket', 'token')
  if not stored[1] then return nil end
  task.tenant, task.place, task.why, task.status = stored[1], stored[2], stored[3] or '', stored[4]
  task.stage, task.ticket, task.token = tonumber(stored[5] or 0), tonumber(stored[6] or 0), stored[7]
  local plan, position = string.match(id, '^(.*)%-(%d+)$')
  task.plan, task.position = plan, tonumber(position)
  return task
end

local function load_plan(id)
  local stored = call('HMGET', key('plan', id), 'status', 'max_concurrency', 'in_flight', 'rank', 'serial', 'skip')
  return {
    running = stored[1] == 'RUNNING',
    has_slot = stored[1] == 'RUNNING' and tonumber(stored[3] or 0) < tonumber(stored[2]),
    rank = tonumber(stored[4]) * RANK,
    serial = tonumber(stored[5]),
    skip = stored[6] == '1',
  }
end

local function shelf(task, place)
  if place == 'ready' or place == 'runnable' then return key('plan', task.plan, place) end
  if place == 'blocked' then return key('waiters', task.tenant) end
  return key(place)
end

-- Puts a plan in line for admission, behind the others of its priority.
local function offer(plan_id)
  if call('ZSCORE', key('admissible'), plan_id) then return end
  call('ZADD', key('admissible'), load_plan(plan_id).rank + serial(), plan_id)
end

local function move(task, place, score, why)
  local from, places = task.place, key('plan', task.plan, 'places')
  why = why or ''
  call('ZREM', shelf(task, from), task.id)
  if place ~= 'ended' then call('ZADD', shelf(task, place), score, task.id) end
  if from == 'blocked' then call('ZREM', key('plan', task.plan, 'blocked'), task.id) end
  if place == 'blocked' then call('ZADD', key('plan', task.plan, 'blocked'), task.position, task.id) end
  count(places, from .. ':' .. task.why, -1)
  count(places, place .. ':' .. why, 1)
  call('HSET', task.key, 'place', place, 'why', why)
  task.place, task.why = place, why

  local slots = (HAS_SLOT[place] and 1 or 0) - (HAS_SLOT[from] and 1 or 0)
  if slots ~= 0 then count(key('plan', task.plan), 'in_flight', slots) end
  if slots < 0 or place == 'ready' or place == 'runnable' then offer(task.plan) end
end

-- How many more messages may be sent. The window holds enough to keep the workers busy, and no more.
-- It is refilled once it is half empty, so that Tasks go out in groups.
local function room()
  local window = math.max(16, 2 * tonumber(call('HGET', key('fleet'), 'capacity') or 0))
  local unclaimed = call('ZCARD', key('sent'))
  return unclaimed * 2 <= window and window - unclaimed or 0
end
