-- Reads the windows and freezes that bear on a plan. They begin and end with no write, so the rules are asked.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/freeze.lua
--- @include ledger/lua/admission/rules/window.lua
--- @include ledger/lua/lib/asleep.lua

-- Counts the plan's sleeping Tasks between two start orders.
local function count_asleep(plan, from, to)
  local number = 0
  for _, closure in ipairs(closures_with_sleepers(plan.id)) do
    number = number + call('ZCOUNT', sleepers_key(plan.id, closure), from, to)
  end
  return number
end

-- Returns the ids of the plans that this one's Tasks wait for, and how many of those Tasks no start limit stops.
-- Tasks whose plan has ended wait only for admission to wake them.
local function read_awaited(plan)
  local ids, number = {}, 0
  for _, closure in ipairs(closures_with_sleepers(plan.id)) do
    if awaited_plan(closure) and call('SISMEMBER', key('active'), awaited_plan(closure)) == 1 then
      ids[#ids + 1] = awaited_plan(closure)
      number = number + call('ZCOUNT', sleepers_key(plan.id, closure), '-inf', '(' .. plan.limit)
    end
  end
  return ids, number
end

-- `frozen` is how many ready Tasks a freeze of the whole plan stops. ledger/closures.py names the parts of the result.
local function read_closures(plan, frozen)
  local windows, woke_at, ended_at_waking = unpack(call('HMGET', key('plan', plan.id), 'windows', 'woke_at', 'ended_at_waking'))
  local opens_at, freezes = {}, {}
  for number = 1, tonumber(windows or 0) do opens_at[number] = window_opens_at(plan.id, tostring(number)) or 0 end
  for _, freeze in ipairs(freezes_of(plan.id)) do freezes[#freezes + 1] = call('HGET', key('freezes'), freeze.id) or nil end
  local known_until = windows and call('HGET', key('plan', plan.id, 'openings'), 'until')
  local awaited, dependents = read_awaited(plan)
  return {
    opens_at, freezes, frozen + count_asleep(plan, '-inf', '(' .. plan.limit) - dependents,
    tonumber(call('ZSCORE', key('alarms'), plan.id) or 0), tonumber(known_until or 0), tonumber(woke_at or 0),
    tonumber(ended_at_waking or 0), awaited,
  }
end
