-- A partition is the Tasks that go the same way to the workers. Each has its own run queue, so that a backlog in
-- one delays no other. It is written as a prefix of keys: a direction, and then a queue prefix.
--
--   ''             forward, on the usual queue      'to:eu:'        forward, with `queue: eu`
--   'undo:'        undo, on the rollback queue      'undo:to:eu:'   undo, with `queue: eu`

local UNDO, FORWARD = 'undo:', ''

-- `name` is what a plan's `queue` gave for a tenant. It is empty or missing for the usual queues.
local function queue_prefix_of(name)
  if not name or name == '' then return '' end
  return 'to:' .. name .. ':'
end

-- Returns the prefix of the keys of the broker's queue that a partition leads to.
-- An undo stays on its tenant's named queue, because other workers may not be able to reach the tenant.
local function queue_of(partition)
  return string.match(partition, 'to:.*') or partition
end

local function undoes(partition)
  return string.sub(partition, 1, #UNDO) == UNDO
end

local function rank_in(partition, plan)
  return undoes(partition) and 0 or plan.rank
end
