-- Deletes one chunk of what is past its time: an abandoned draft, an ended plan's checkpoints, or the plan.
-- Result: 1, or 0 if nothing is due.
local id = due(key('sweeps'), now, 1)[1]
if not id then return 0 end
local plan = key('plan', id)
local stored = call('HMGET', plan, 'phase', 'stored', 'swept', 'drop_at', 'name', 'key', 'scope', 'keep_outputs')
local phase, total, from, drop_at = stored[1], tonumber(stored[2]), tonumber(stored[3] or 0), tonumber(stored[4] or 0)
local whole = phase ~= 'live' or now >= drop_at

if whole and phase ~= 'sweeping' then
  -- The plan goes out of sight at once, so that nobody sees half of it.
  for _, index in ipairs({'plans', 'ids', 'due', 'admissible'}) do call('ZREM', key(index), id) end
  if stored[5] then call('ZREM', key('name', stored[5]), id) end
  if stored[6] then call('DEL', key('key', stored[6])) end
  call('HSET', plan, 'phase', 'sweeping')
  from = 0
end

local to = math.min(from + CHUNK, total)
for position = from, to - 1 do
  local task_id = id .. '-' .. string.format('%d', position)
  local task = key('task', task_id)
  call('ZREM', key('renewals'), task_id)
  if whole then
    local tenant = call('HGET', task, 'tenant')
    call('ZREM', key('tenant', tenant), task_id)
    call('ZREM', key('changes', stored[7], tenant), task_id)
    call('ZREM', key('dead'), task_id)
    call('UNLINK', task, key('journal', task_id))
  elseif stored[8] ~= '1' then
    call('HDEL', task, 'outputs', 'renewals', 'renew_every')
  end
end

if to < total then
  call('HSET', plan, 'swept', to)
elseif whole then
  for _, part in ipairs({'change', 'events', 'counts', 'places', 'causes', 'examples', 'ready', 'held', 'marks'}) do
    call('UNLINK', key('plan', id, part))
  end
  call('UNLINK', plan)
  call('ZREM', key('sweeps'), id)
  call('XTRIM', key('feed'), 'MINID', now - config.projection_ttl + 1)
else
  call('HDEL', plan, 'swept')
  call('ZADD', key('sweeps'), drop_at, id)
end
return 1
