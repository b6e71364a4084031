-- The tree of ready Tasks under `max_concurrency_per`.
--
-- A group is written "CAP:DIGEST". A Task's concurrency key is its groups, with spaces between them.
-- The tree has a level for each field, and a node for each prefix of a concurrency key. A node is a sorted set of
-- longer prefixes, or of Tasks. A prefix's score is the start order of its first Task, or an earlier one.
-- A prefix whose group is full is parked whole, so the size of a full group costs nothing.
--- @include ledger/lua/lib/prelude.lua

local function groups_of(task)
  return string.gmatch(task.concurrency_key or '', '%S+')
end

-- Returns the key of a prefix's node. The root's prefix is empty.
local function prefix_key(plan_id, partition, prefix)
  return key('plan', plan_id, partition .. 'class', prefix)
end

local function parent_of(prefix)
  return string.match(prefix, '^(.*) ') or ''
end

-- Lists a prefix in its parent, and so on up to the root.
local function list_prefixes(plan_id, partition, prefix, order)
  while prefix ~= '' do
    call('ZADD', prefix_key(plan_id, partition, parent_of(prefix)), 'LT', order, prefix)
    prefix = parent_of(prefix)
  end
end

local function add_to_tree(task, order)
  call('ZADD', prefix_key(task.plan, task.partition, task.concurrency_key), order, task.id)
  list_prefixes(task.plan, task.partition, task.concurrency_key, order)
end
