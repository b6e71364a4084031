-- What the scripts that compare, repair and restore a plan share.

-- A restore writes while its plan is out of sight. A repair writes while the history is as it was read.
local function may_swap()
  local plan = key('plan', input.id)
  local phase, restorer = unpack(call('HMGET', plan, 'phase', 'restorer'))
  if not input.restorer then return (not phase or phase == 'live') and last_entry(input.id) == input.entry end
  if restorer ~= input.restorer then return false end
  call('ZADD', key('sweeps'), now + config.lease, input.id)
  return true
end

-- A plan whose own record is lost is still there for a repair, as long as its history is.
local function is_there(id)
  local phase = call('HGET', key('plan', id), 'phase')
  return phase == 'live' or (not phase and call('EXISTS', key('plan', id, 'events')) == 1)
end

-- A plan from a server that was ahead must still come before whatever happens here from now on.
local function keep_serial_above(number)
  if tonumber(number or 0) > tonumber(call('HGET', key('fleet'), 'serial') or 0) then call('HSET', key('fleet'), 'serial', number) end
end

local function is_in_tree(task)
  local branch = task.class
  if not call('ZSCORE', branch_key(task.plan, task.lane, branch), task.id) then return false end
  while branch ~= '' do
    local group = string.match(branch, '%S+$')
    if call('ZSCORE', key('plan', task.plan, 'aside', group), task.lane .. '|' .. branch) then return true end
    if not call('ZSCORE', branch_key(task.plan, task.lane, parent_of(branch)), branch) then return false end
    branch = parent_of(branch)
  end
  return true
end

local function is_shelved(task)
  if task.place == 'ended' then return true end
  if task.place == 'blocked' and not call('ZSCORE', key('plan', task.plan, 'blocked'), task.id) then return false end
  if task.place == 'ready' and task.class and not is_in_tree(task) then return false end
  return call('TYPE', task.shelf).ok == 'zset' and call('ZSCORE', task.shelf, task.id)
end

-- Of the places that have a shelf for each plan.
local function shelf_sizes(id, queues)
  local sizes = {ready = 0, held = call('ZCARD', key('plan', id, 'held')), blocked = call('ZCARD', key('plan', id, 'blocked'))}
  for _, name in ipairs(queues) do
    for _, track in ipairs({FORWARD, UNDO}) do
      sizes.ready = sizes.ready + call('ZCARD', key('plan', id, track .. route_of(name) .. 'ready'))
    end
  end
  return sizes
end
