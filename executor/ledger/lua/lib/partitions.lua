-- The ways to the workers. Each of these is a prefix of keys:
--   a track is forward or undo; a route is a plan's `queue`, or empty; a lane is a track and a route.
-- Each lane has its own line of plans, so that a backlog in one holds up no other.

local UNDO, FORWARD = 'undo:', ''

local function route_of(name)
  return name and name ~= '' and 'to:' .. name .. ':' or ''
end

-- The broker's queue that a lane ends in. An undo keeps to its tenant's route: other workers may not reach the tenant.
local function queue_of(lane)
  return string.match(lane, 'to:.*') or lane
end

local function undoes(lane)
  return string.sub(lane, 1, #UNDO) == UNDO
end

local function rank_in(lane, plan)
  return undoes(lane) and 0 or plan.rank
end
