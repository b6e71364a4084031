-- `max_concurrency_per`. A group is "CAP:DIGEST", and a Task's groups, with spaces between them, are its class.
-- Ready Tasks are also filed by class, and `heads` has each class by its first turn, or by an earlier one.
-- A class with a full group steps aside whole, so that the group's size costs nothing.

local function full_group(plan_id, class)
  for group, cap in string.gmatch(class or '', '((%d+):%S+)') do
    if tonumber(call('HGET', key('plan', plan_id, 'groups'), group) or 0) >= tonumber(cap) then return group end
  end
end

local function file_by_class(task, turn)
  call('ZADD', key('plan', task.plan, task.lane .. 'class', task.class), turn, task.id)
  call('ZADD', key('plan', task.plan, task.lane .. 'heads'), 'LT', turn, task.class)
end

-- For each of the groups that has room, brings back the first class that stepped aside for it.
local function wake_groups(plan_id, lane, class)
  for group in string.gmatch(class, '%S+') do
    local aside = key('plan', plan_id, lane .. 'aside', group)
    local found = call('ZRANGE', aside, 0, 0, 'WITHSCORES')
    if found[1] and not full_group(plan_id, group) then
      call('ZREM', aside, found[1])
      call('ZADD', key('plan', plan_id, lane .. 'heads'), 'LT', found[2], found[1])
    end
  end
end

-- The first ready Task whose groups have room. Or nil, and true if this has only tidied up and is to be called again.
local function first_with_room(plan, lane)
  local heads = key('plan', plan.id, lane .. 'heads')
  local found = call('ZRANGEBYSCORE', heads, '-inf', limit_in(lane, plan), 'WITHSCORES', 'LIMIT', 0, 1)
  local class = found[1]
  if not class then return nil end
  local head = call('ZRANGE', key('plan', plan.id, lane .. 'class', class), 0, 0, 'WITHSCORES')
  local full = head[1] and full_group(plan.id, class)
  if head[1] and not full then
    if tonumber(head[2]) == tonumber(found[2]) then return head[1] end
    call('ZADD', heads, head[2], class)
  else
    call('ZREM', heads, class)
    if full then call('ZADD', key('plan', plan.id, lane .. 'aside', full), head[2], class) end
  end
  wake_groups(plan.id, lane, class)
  return nil, true
end

local function forget_class(plan_id, route, class)
  for _, lane in ipairs({FORWARD .. route, UNDO .. route}) do
    call('UNLINK', key('plan', plan_id, lane .. 'class', class))
    for group in string.gmatch(class, '%S+') do call('UNLINK', key('plan', plan_id, lane .. 'aside', group)) end
  end
end
