-- Totals over the plans that have ended.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/unfinished.lua

local function counts_by_status(plan_id, status)
  local sums, counters = {['plans:' .. status] = 1}, call('HGETALL', key('plan', plan_id, 'counts'))
  for index = 1, #counters, 2 do
    local of_task = string.match(counters[index], '^([%u_]+):')
    if of_task then sums['tasks:' .. of_task] = (sums['tasks:' .. of_task] or 0) + tonumber(counters[index + 1]) end
  end
  return sums
end

-- Files a plan as active, as ended, or as neither if it is out of sight.
local function update_totals(plan_id)
  local plan = key('plan', plan_id)
  local stored = call('HMGET', plan, 'phase', 'ended_as', 'stored', 'unfinished', 'counted')
  local live, status = stored[1] == 'live', stored[2] or ''
  local active = live and status == ''
  call(active and 'SADD' or 'SREM', key('active'), plan_id)
  local ended = tonumber(call('HGET', key('plan', plan_id, 'places'), 'ended:') or 0)
  add_unfinished(plan_id, (active and tonumber(stored[3]) - ended or 0) - tonumber(stored[4] or 0))

  for field, number in pairs(cjson.decode(stored[5] or '{}')) do count(key('census'), field, 0 - number) end
  call('HDEL', plan, 'counted')
  if not live or active then return end
  local sums = counts_by_status(plan_id, status)
  for field, number in pairs(sums) do count(key('census'), field, number) end
  call('HSET', plan, 'counted', cjson.encode(sums))
end
