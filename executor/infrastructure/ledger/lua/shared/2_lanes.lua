-- The ways to the workers. Each of these is a prefix of keys:
--   a track is forward or undo; a route is a plan's `queue`, or empty; a lane is a track and a route.
-- Each lane has its own line of plans, so that a backlog in one holds up no other.
local UNDO, FORWARD = 'undo:', ''
-- More than any position.
local AHEAD = 1e6
-- A priority that has been passed over for this many stages gets the next turn.
local PATIENCE = 8

local function route_of(name)
  return name and name ~= '' and 'to:' .. name .. ':' or ''
end

-- The broker's queue that a lane ends in. An undo keeps to its tenant's route: other workers may not reach the tenant.
local function queue_of(lane)
  return string.match(lane, 'to:.*') or lane
end

local function served(queue)
  return call('ZCOUNT', key(queue .. 'workers'), now + 1, '+inf') > 0
end

local function load_plan(id)
  local stored = call('HMGET', key('plan', id),
    'gate', 'max_concurrency', 'in_flight', 'rank', 'serial', 'skip', 'open_until', 'halted', 'queues', 'pace', 'grouped')
  local routes = stored[9] and cjson.decode(stored[9]) or {''}
  for index, name in ipairs(routes) do routes[index] = route_of(name) end
  return {
    id = id,
    gate = stored[1],
    has_slot = tonumber(stored[3] or 0) < tonumber(stored[2] or 0),
    rank = tonumber(stored[4] or LOWEST),
    serial = tonumber(stored[5] or 0),
    skip = stored[6] == '1',
    -- A forward Task may start if its turn comes before this.
    limit = stored[1] ~= 'open' and -2 * AHEAD or stored[8] and 0 or tonumber(stored[7]),
    routes = routes,
    pace = tonumber(stored[10] or 0),
    grouped = stored[11] == '1',
  }
end

local function lanes_of(plan)
  local lanes = {}
  for _, route in ipairs(plan.routes) do
    lanes[#lanes + 1] = FORWARD .. route
    lanes[#lanes + 1] = UNDO .. route
  end
  return lanes
end

local function undoes(lane)
  return string.sub(lane, 1, #UNDO) == UNDO
end

local function rank_in(lane, plan)
  return undoes(lane) and 0 or plan.rank
end

-- The end of the range of turns that may start.
local function limit_in(lane, plan)
  return undoes(lane) and '+inf' or '(' .. plan.limit
end

-- Puts a plan in line for admission, behind the others of its priority.
local function offer(plan_id, lane)
  if call('ZSCORE', key(lane .. 'admissible'), plan_id) then return end
  local order = serial()
  call('ZADD', key(lane .. 'admissible'), rank_in(lane, load_plan(plan_id)) * RANK + order, plan_id)
  call('ZADD', key('lanes'), 'NX', order, lane)
end

local function offer_slots(plan)
  for _, lane in ipairs(lanes_of(plan)) do
    if call('EXISTS', key('plan', plan.id, lane .. 'ready'), key('plan', plan.id, lane .. 'runnable')) > 0 then
      offer(plan.id, lane)
    end
  end
end

local function withdraw(plan)
  for _, lane in ipairs(lanes_of(plan)) do call('ZREM', key(lane .. 'admissible'), plan.id) end
  call('ZREM', key('paced'), plan.id)
end

-- The first plan in a lane's line from this rank on, and its rank.
local function first_in_line(lane, rank)
  local found = call('ZRANGEBYSCORE', key(lane .. 'admissible'), rank * RANK, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
  return found[1], found[1] and math.floor(tonumber(found[2]) / RANK)
end

local function has_aged(queue, rank)
  local stored = call('HMGET', key('fleet'), queue .. 'turns', queue .. 'turn' .. rank)
  return tonumber(stored[1] or 0) - tonumber(stored[2] or 0) >= PATIENCE
end

-- How many more messages of this rank may be sent, and whether only for stages that are under way.
-- The window holds enough to keep the workers busy, and no more. Lower priorities do not count against it.
-- It is refilled once it is half empty, so that Tasks go out in groups.
local function room(queue, rank)
  local window = math.max(16, 2 * tonumber(call('HGET', key('fleet'), queue .. 'capacity') or 0))
  local sent, last = key(queue .. 'sent'), (rank + 1) * RANK - 1
  local unclaimed = call('ZCOUNT', sent, '-inf', last)
  if unclaimed * 2 <= window then return window - unclaimed end
  local own = call('ZCOUNT', sent, rank * RANK, last)
  if own == 0 and has_aged(queue, rank) then return 1 end
  -- A stage's time-out runs on, so one that has begun is not kept waiting for a higher priority.
  return own * 4 <= window and window / 2 - own or 0, true
end

-- A token bucket that holds `burst` ms of a plan's rate. `field` has the time at which it will be full again.
-- Returns the ms until it has a token, or 0, and a function that takes one.
local function bucket(plan, field, burst)
  local hash = key('plan', plan.id)
  local full_at, latest = math.max(now, tonumber(call('HGET', hash, field) or 0)), now + burst + plan.pace
  if full_at > latest then  -- The rate has been raised, or the clock set back.
    full_at = latest
    call('HSET', hash, field, full_at)
  end
  return math.max(0, math.ceil(full_at - burst - now)), function() call('HSET', hash, field, full_at + plan.pace) end
end
