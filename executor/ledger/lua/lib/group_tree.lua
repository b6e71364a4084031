-- `max_concurrency_per`. A group is "CAP:DIGEST", and a Task's groups, with spaces between them, are its class.
-- Ready Tasks are also filed in a tree with a level for each field. A branch is the start of a class. It lists its
-- own branches, or its Tasks, by their first turn or by an earlier one.
-- A branch whose group is full steps aside whole, so that the group's size costs nothing.
--- @include ledger/lua/lib/prelude.lua

local function prefix_key(plan_id, partition, prefix)
  return key('plan', plan_id, partition .. 'class', prefix)
end

local function parent_of(prefix)
  return string.match(prefix, '^(.*) ') or ''
end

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
