-- `max_concurrency_per`. A group is "CAP:DIGEST", and a Task's groups, with spaces between them, are its class.
-- Ready Tasks are also filed in a tree with a level for each field. A branch is the start of a class. It lists its
-- own branches, or its Tasks, by their first turn or by an earlier one.
-- A branch whose group is full steps aside whole, so that the group's size costs nothing.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/start_order.lua

local function branch_key(plan_id, lane, branch)
  return key('plan', plan_id, lane .. 'class', branch)
end

local function parent_of(branch)
  return string.match(branch, '^(.*) ') or ''
end

local function graft(plan_id, lane, branch, turn)
  while branch ~= '' do
    call('ZADD', branch_key(plan_id, lane, parent_of(branch)), 'LT', turn, branch)
    branch = parent_of(branch)
  end
end

local function file_by_class(task, turn)
  call('ZADD', branch_key(task.plan, task.lane, task.class), turn, task.id)
  graft(task.plan, task.lane, task.class, turn)
end
