-- `max_concurrency_per`. A group is "CAP:DIGEST", and a Task's groups, with spaces between them, are its class.
-- Ready Tasks are also filed in a tree with a level for each field. A branch is the start of a class. It lists its
-- own branches, or its Tasks, by their first turn or by an earlier one.
-- A branch whose group is full steps aside whole, so that the group's size costs nothing.

local function branch_key(plan_id, lane, branch)
  return key('plan', plan_id, lane .. 'class', branch)
end

local function parent_of(branch)
  return string.match(branch, '^(.*) ') or ''
end

local function full_group(plan_id, groups)
  for group, cap in string.gmatch(groups or '', '((%d+):%S+)') do
    if tonumber(call('HGET', key('plan', plan_id, 'groups'), group) or 0) >= tonumber(cap) then return group end
  end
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

-- Brings back the branches that stepped aside for a group.
local function wake_group(plan_id, group)
  local aside = key('plan', plan_id, 'aside', group)
  local found = call('ZRANGE', aside, 0, -1, 'WITHSCORES')
  for index = 1, #found, 2 do
    local lane, branch = string.match(found[index], '^(.*)|(.*)$')
    graft(plan_id, lane, branch, found[index + 1])
    offer(plan_id, lane)
  end
  if found[1] then call('DEL', aside) end
end

-- The first ready Task whose groups have room, and its class.
-- Or nil, and true if this has only tidied up and is to be called again.
local function first_with_room(plan, lane)
  local parent = branch_key(plan.id, lane, '')
  local found = call('ZRANGEBYSCORE', parent, '-inf', limit_in(lane, plan), 'WITHSCORES', 'LIMIT', 0, 1)
  while found[1] do
    local branch = found[1]
    local own = branch_key(plan.id, lane, branch)
    local head = call('ZRANGE', own, 0, 0, 'WITHSCORES')
    local full = head[1] and full_group(plan.id, string.match(branch, '%S+$'))
    if not head[1] or full then
      call('ZREM', parent, branch)
      if full then call('ZADD', key('plan', plan.id, 'aside', full), head[2], lane .. '|' .. branch) end
      return nil, true
    end
    if tonumber(head[2]) ~= tonumber(found[2]) then
      call('ZADD', parent, head[2], branch)
      return nil, true
    end
    if not string.find(head[1], ':', 1, true) then return head[1], branch end
    parent, found = own, head
  end
end

local function forget_class(plan_id, route, branch)
  for group in string.gmatch(branch, '%S+') do call('UNLINK', key('plan', plan_id, 'aside', group)) end
  while branch ~= '' do
    call('UNLINK', branch_key(plan_id, FORWARD .. route, branch), branch_key(plan_id, UNDO .. route, branch))
    branch = parent_of(branch)
  end
end
