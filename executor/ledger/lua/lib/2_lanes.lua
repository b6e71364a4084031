-- The ways to the workers. Each of these is a prefix of keys:
--   a track is forward or undo; a route is a plan's `queue`, or empty; a lane is a track and a route.
-- Each lane has its own line of plans, so that a backlog in one holds up no other.
local UNDO, FORWARD = 'undo:', ''
-- More than any position.
local AHEAD = 1e6
-- A priority that has been passed over for this many stages, times its rank, gets the next turn.
local PATIENCE = 4
-- The terms on which a priority has room although higher ones fill the window.
local AGED, IN_STAGE = 'aged', 'in_stage'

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

local decoded = {}
local function routes_of(queues)
  if not decoded[queues] then
    decoded[queues] = cjson.decode(queues)
    for index, name in ipairs(decoded[queues]) do decoded[queues][index] = route_of(name) end
  end
  return decoded[queues]
end

local function load_plan(id)
  local stored = call('HMGET', key('plan', id),
    'gate', 'max_concurrency', 'in_flight', 'rank', 'serial', 'skip', 'open_until', 'halted', 'queues', 'pace', 'grouped')
  return {
    id = id,
    gate = stored[1],
    max_concurrency = tonumber(stored[2] or 0),
    has_slot = tonumber(stored[3] or 0) < tonumber(stored[2] or 0),
    rank = tonumber(stored[4] or LOWEST),
    serial = tonumber(stored[5] or 0),
    skip = stored[6] == '1',
    -- A forward Task may start if its turn comes before this.
    limit = stored[1] ~= 'open' and -3 * AHEAD or stored[8] and 0 or tonumber(stored[7]),
    routes = routes_of(stored[9] or '[""]'),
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

-- Tasks that no worker would take must not take slots and tenants that others can use.
local function is_closed(lane)
  return string.find(lane, 'to:') and not served(queue_of(lane))
end

-- A plan that has only the usual queues has no other use for its slots.
local function may_use(plan, lane)
  return (plan.routes[1] == '' and not plan.routes[2]) or served(queue_of(lane))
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

-- Plans whose runnable Tasks are within a stage stand in a second line too.
local function offer_in_stage(plan, lane)
  call('ZADD', key(lane .. IN_STAGE), 'NX', rank_in(lane, plan) * RANK + serial(), plan.id)
end

-- The route that was served last comes last, or the first by name would get every slot and token.
local function offer_slots(plan)
  local lanes, from = lanes_of(plan), 0
  local last = plan.routes[2] and call('HGET', key('plan', plan.id), 'last_route')
  for index, route in ipairs(plan.routes) do
    if route == last then from = 2 * index end
  end
  for step = 0, #lanes - 1 do
    local lane = lanes[(from + step) % #lanes + 1]
    local runnable = key('plan', plan.id, lane .. 'runnable')
    if call('EXISTS', key('plan', plan.id, lane .. 'ready'), runnable) > 0 then
      offer(plan.id, lane)
      if due(runnable, -1, 1)[1] then offer_in_stage(plan, lane) end
    end
  end
end

local function withdraw(plan)
  for _, lane in ipairs(lanes_of(plan)) do
    for _, line in ipairs({'admissible', IN_STAGE}) do call('ZREM', key(lane .. line), plan.id) end
  end
  call('ZREM', key('paced'), plan.id)
end

-- The first plan in a lane's line from this rank on, and its rank.
local function first_in_line(lane, rank)
  local found = call('ZRANGEBYSCORE', key(lane .. 'admissible'), rank * RANK, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
  return found[1], found[1] and math.floor(tonumber(found[2]) / RANK)
end

-- A turn is a claim. Each queue counts them, and notes at which one each priority last had one.
local function turns_since(queue, mark)
  local stored = call('HMGET', key('fleet'), queue .. 'turns', queue .. mark)
  return tonumber(stored[1] or 0) - tonumber(stored[2] or 0)
end

local function note_turn(queue, mark)
  call('HSET', key('fleet'), queue .. mark, call('HGET', key('fleet'), queue .. 'turns') or 0)
end

local function has_aged(queue, rank)
  return turns_since(queue, 'turn' .. rank) >= PATIENCE * rank
end

-- How many more messages of this rank may be sent, and on what terms.
-- The window holds enough to keep the workers busy, and no more. Lower priorities do not count against it.
-- It is refilled once it is half empty, so that Tasks go out in groups.
local function room(queue, rank)
  local window = math.max(16, 2 * tonumber(call('HGET', key('fleet'), queue .. 'capacity') or 0))
  local sent, last = key(queue .. 'sent'), (rank + 1) * RANK - 1
  local unclaimed = call('ZCOUNT', sent, '-inf', last)
  if unclaimed * 2 <= window then return window - unclaimed end
  local own = call('ZCOUNT', sent, rank * RANK, last)
  if own * 2 > window then return 0 end
  if has_aged(queue, rank) and (own == 0 or turns_since(queue, AGED .. rank) >= window) then return 1, AGED end
  -- A stage's time-out runs on, so one that has begun is not kept waiting for a higher priority.
  return own * 4 <= window and window / 2 - own or 0, IN_STAGE
end

-- A plan's rate has two token buckets. Each field has the time at which its bucket is full again, and a bucket
-- holds `burst` ms of the rate. The claim's is larger, so that it stops only Tasks that bunched up in the queue.
local ADMITTED, STARTED = {field = 'admitted_until', burst = 100}, {field = 'started_until', burst = 250}

local function full_at(plan, bucket)
  local stored = math.max(now, tonumber(call('HGET', key('plan', plan.id), bucket.field) or 0))
  local latest = now + bucket.burst + plan.pace
  -- The rate has been raised, or the clock set back.
  if stored > latest then call('HSET', key('plan', plan.id), bucket.field, latest) end
  return math.min(stored, latest)
end

local function wait_for_token(plan, bucket)
  return math.max(0, math.ceil(full_at(plan, bucket) - bucket.burst - now))
end

local function take_token(plan, bucket)
  call('HSET', key('plan', plan.id), bucket.field, full_at(plan, bucket) + plan.pace)
end
