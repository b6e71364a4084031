-- Reads why a plan's ready Tasks wait. An earlier release stored no reasons, so the rules are asked for its plans.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/read_closures.lua
--- @include ledger/lua/admission/store_blockers.lua
--- @include ledger/lua/admission/store_throttles.lua
--- @include ledger/lua/admission/throttles.lua
--- @include ledger/lua/lib/partitions.lua

local function count_ready(plan, from, to)
  local number = 0
  for _, queue_prefix in ipairs(plan.queue_prefixes) do
    number = number + call('ZCOUNT', key('plan', plan.id, FORWARD .. queue_prefix .. 'ready'), from, to)
  end
  return number
end

-- Returns {kind, limit, the ready and sleeping Tasks whose reason it is} for each start limit.
local function read_start_limits(plan)
  local text = call('HGET', key('plan', plan.id), 'start_limits') or start_limits_text(plan)
  local found, to = {}, '+inf'
  for index, stored in ipairs(cjson.decode(text)) do
    found[index] = {stored.kind, stored.limit, count_ready(plan, stored.limit, to) + count_asleep(plan, stored.limit, to)}
    to = '(' .. stored.limit
  end
  return found
end

local function read_throttle(plan, partition)
  return call('HGET', key('plan', plan.id), 'throttle:' .. partition) or throttle_text(find_throttle(plan, partition))
end
