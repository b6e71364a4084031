-- Deletes one chunk of what is past its time: an abandoned draft, an ended plan's checkpoints, or the plan.
-- Of an archived plan, enough stays until its retention ends to guard its key and the tenants that it changed.
-- Input: id (optional; only this plan). Result: 1, or 0 if nothing is due.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/drop_journal.lua
--- @include ledger/lua/lib/forget_groups.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/listing.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/store.lua

local DAY = 86400000

local id = input.id or due(key('sweeps'), now, 1)[1]
if not id or tonumber(call('ZSCORE', key('sweeps'), id) or now + 1) > now then return 0 end
local plan = key('plan', id)
local stored = call('HMGET', plan, 'phase', 'stored', 'swept', 'drop_at', 'key', 'keep_outputs')
local phase, total, from, drop_at = stored[1], tonumber(stored[2]), tonumber(stored[3] or 0), tonumber(stored[4] or 0)
local whole = phase == 'sweeping' or now >= drop_at
local archived = phase == 'archived' and not whole
if not phase then return call('ZREM', key('sweeps'), id) end

-- While an older version of the plan is unfinished, this one stays, to supersede it.
local function has_unfinished_predecessor()
  local name, order = unpack(call('HMGET', plan, 'name', 'order'))
  for _, older in ipairs(call('ZRANGEBYSCORE', key('name', name), '-inf', '(' .. order, 'LIMIT', 0, CHUNK)) do
    if call('HGET', key('plan', older), 'ended_as') == '' then return true end
  end
end

if whole and (phase == 'live' or phase == 'archived') and has_unfinished_predecessor() then
  call('ZADD', key('sweeps'), now + DAY, id)
  return 1
end

call('HDEL', plan, 'restorer')
if whole and phase ~= 'sweeping' then
  hide_plan(id, 'sweeping')
  if stored[5] and call('GET', key('key', stored[5])) == id then call('DEL', key('key', stored[5])) end
  from = 0
end

local to = math.min(from + CHUNK, total)
for position = from, to - 1 do
  local task_id = id .. '-' .. string.format('%d', position)
  local task = key('task', task_id)
  call('ZREM', key('renewals'), task_id)
  if whole or archived then
    local tenant, queue, concurrency_key, subjects = unpack(call('HMGET', task, 'tenant', 'queue', 'class', 'subjects'))
    if concurrency_key then forget_concurrency_key(id, queue_prefix_of(queue), concurrency_key) end
    call('ZREM', key('dead'), task_id)
    call('UNLINK', task)
    drop_journal(task_id)
    if tenant then
      call('ZREM', key('tenant', tenant), task_id)
      if archived then store(task, {'tenant', tenant, 'subjects', subjects}) else call('ZREM', changes(tenant), task_id) end
    end
  elseif stored[6] ~= '1' then
    call('HDEL', task, 'outputs', 'renewals', 'renew_every')
  end
end

if to < total then
  call('HSET', plan, 'swept', to)
  return 1
end
if whole or archived then
  for _, part in ipairs({'change', 'events', 'counts', 'places', 'causes', 'examples', 'held', 'groups', 'batches', 'confirmations'}) do
    call('UNLINK', key('plan', id, part))
  end
  for _, partition in ipairs(partitions_of(load_plan(id))) do
    call('UNLINK', key('plan', id, partition .. 'ready'), prefix_key(id, partition, ''))
  end
end
if whole then
  call('UNLINK', plan, key('plan', id, 'marks'))
  call('ZREM', key('sweeps'), id)
  call('XTRIM', key('feed'), 'MINID', now - config.projection_ttl + 1)
else
  call('HDEL', plan, 'swept')
  call('ZADD', key('sweeps'), drop_at, id)
end
return 1
