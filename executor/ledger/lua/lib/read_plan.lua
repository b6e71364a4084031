-- Reads a plan.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/stale_at.lua
--- @include ledger/lua/lib/start_order.lua

-- A plan as of one moment: nothing; {the file, if it is archived}; or {numbers, state, scan, counts, places,
-- {{cause, count, example}, ...}, {{workers, startable, runnable, crowded} for each lane}, the next batch, confirmations}.
local function read_plan(id)
  local stored = call('HMGET', key('plan', id), 'phase', 'state', 'scan', 'moves', 'nudges', 'reach', 'last_end', 'file')
  if stored[1] == 'archived' and stored[8] then return {stored[8]} end
  if stored[1] ~= 'live' then return {} end

  local plan, partitions = load_plan(id), {}
  for index, partition in ipairs(partitions_of(plan)) do
    local limit = limit_in(partition, plan)
    partitions[index] = {
      call('ZCOUNT', key(queue_of(partition) .. 'workers'), now + 1, '+inf'),
      call('ZCOUNT', key('plan', id, partition .. 'ready'), '-inf', limit),
      call('ZCARD', key('plan', id, partition .. 'runnable')),
      plan.grouped and not due(prefix_key(id, partition, ''), limit, 1)[1] and 1 or 0,
    }
  end
  local numbers = {now, stale_at(id), plan.pace > 0 and call('ZSCORE', key('paced'), id) and 1 or 0}
  for index = 4, 7 do numbers[#numbers + 1] = tonumber(stored[index] or 0) end

  local batches = key('plan', id, 'batches')
  numbers[#numbers + 1] = call('LLEN', batches)

  local causes, counted = {}, call('HGETALL', key('plan', id, 'causes'))
  for index = 1, #counted, 2 do
    local cause = counted[index]
    local member = call('ZRANGEBYLEX', key('plan', id, 'examples'), '[' .. cause, '(' .. cause .. ':', 'LIMIT', 0, 1)[1]
    local task_id = member and id .. '-' .. string.format('%d', tonumber(string.sub(member, #cause + 1)))
    causes[#causes + 1] = {cause, counted[index + 1], task_id and call('HGET', key('task', task_id), 'example') or ''}
  end

  return {
    numbers, stored[2] or '', stored[3] or '',
    call('HGETALL', key('plan', id, 'counts')), call('HGETALL', key('plan', id, 'places')), causes, partitions,
    call('LINDEX', batches, 0) or '', call('HGETALL', key('plan', id, 'confirmations')),
  }
end
