-- The ways to the workers. Each of these is a prefix of keys:
--   a track is forward or undo; a route is a plan's `queue`, or empty; a lane is a track and a route.
-- Each lane has its own line of plans, so that a backlog in one holds up no other.

local UNDO, FORWARD = 'undo:', ''

local function queue_prefix_of(name)
  return name and name ~= '' and 'to:' .. name .. ':' or ''
end

-- The broker's queue that a lane ends in. An undo keeps to its tenant's route: other workers may not reach the tenant.
local function queue_of(partition)
  return string.match(partition, 'to:.*') or partition
end

local function undoes(partition)
  return string.sub(partition, 1, #UNDO) == UNDO
end

local function rank_in(partition, plan)
  return undoes(partition) and 0 or plan.rank
end
