-- Stores all the reasons for which a plan's ready Tasks wait. It is called whenever the plan or its budget changes.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/start_limits.lua
--- @include ledger/lua/admission/store_throttles.lua
--- @include ledger/lua/lib/alarms.lua
--- @include ledger/lua/lib/load_plan.lua

-- Returns JSON: the kind and the limit of each rule that stops Tasks which the rules before it do not.
local function start_limits_text(plan)
  local found, lowest = {}, math.huge
  for _, rule in ipairs(START_LIMITS) do
    local limit = rule.limit(plan)
    if limit and limit < lowest and (not rule.explains or rule.explains(plan)) then
      found[#found + 1] = {kind = rule.kind, limit = limit}
      lowest = limit
    end
  end
  return cjson.encode(found)
end

local function store_blockers(plan)
  call('HSET', key('plan', plan.id), 'start_limits', start_limits_text(plan))
  store_throttles(plan, partitions_of(plan))
  -- The change may have let sleeping Tasks start, or have left the alarm with nothing to wake.
  if call('EXISTS', key('plan', plan.id, 'asleep')) == 1 or call('ZSCORE', key('alarms'), plan.id) then
    set_alarm(plan.id, now)
  end
end
