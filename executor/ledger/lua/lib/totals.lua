-- Keeps up the totals over all plans. An active plan is listed in `active`, and counts among the unfinished Tasks.
-- An ended plan counts in `census`, by status. A plan that is not live counts nowhere.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/unfinished.lua

local function counts_by_status(plan_id, status)
  local sums, counters = {['plans:' .. status] = 1}, call('HGETALL', key('plan', plan_id, 'counts'))
  for index = 1, #counters, 2 do
    local counter, number = counters[index], tonumber(counters[index + 1])
    -- The counters of a status are named STATUS:WAVE.
    local task_status = string.match(counter, '^([%u_]+):')
    if task_status then sums['tasks:' .. task_status] = (sums['tasks:' .. task_status] or 0) + number end
  end
  return sums
end

-- Replaces what the plan has added to the totals by what it should add now.
local function update_totals(plan_id)
  local hash = key('plan', plan_id)
  local phase, ended_as, total, added_unfinished, added_counts =
    unpack(call('HMGET', hash, 'phase', 'ended_as', 'stored', 'unfinished', 'counted'))
  local has_ended = (ended_as or '') ~= ''

  local unfinished = 0
  if phase == 'live' and not has_ended then
    call('SADD', key('active'), plan_id)
    unfinished = tonumber(total) - tonumber(call('HGET', key('plan', plan_id, 'places'), 'ended:') or 0)
  else
    call('SREM', key('active'), plan_id)
  end
  add_unfinished(plan_id, unfinished - tonumber(added_unfinished or 0))

  -- `-number` would give -0 for a count of zero, which Redis does not take for an integer.
  for field, number in pairs(cjson.decode(added_counts or '{}')) do count(key('census'), field, 0 - number) end
  call('HDEL', hash, 'counted')
  if phase == 'live' and has_ended then
    local sums = counts_by_status(plan_id, ended_as)
    for field, number in pairs(sums) do count(key('census'), field, number) end
    call('HSET', hash, 'counted', cjson.encode(sums))
  end
end
