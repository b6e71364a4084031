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

local function is_shelved(task)
  if task.place == 'ended' then return true end
  if task.place == 'blocked' and not call('ZSCORE', key('plan', task.plan, 'blocked'), task.id) then return false end
  if task.place == 'ready' and task.class then
    if not call('ZSCORE', key('plan', task.plan, task.lane .. 'class', task.class), task.id) then return false end
  end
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
