-- Each partition has a run queue: the plans that may have a Task to send there.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/sorted_sets.lua

-- The terms on which a priority has room although higher ones fill the window.
local AGED, IN_STAGE = 'aged', 'in_stage'

-- Puts a plan in line for admission, behind the others of its priority.
local function offer(plan_id, lane)
  if call('ZSCORE', key(lane .. 'admissible'), plan_id) then return end
  local order = serial()
  call('ZADD', key(lane .. 'admissible'), rank_in(lane, load_plan(plan_id)) * RANK + order, plan_id)
  call('ZADD', key('lanes'), 'NX', order, lane)
end

-- Plans whose runnable Tasks are within a stage stand in a second line too.
local function offer_in_stage(plan, lane)
  call('ZADD', key(lane .. IN_STAGE), 'NX', rank_in(lane, plan) * RANK + serial(), plan.id)
end

-- The route that was served last comes last, or the first by name would get every slot and token.
local function offer_slots(plan)
  local lanes, from = lanes_of(plan), 0
  local last = plan.routes[2] and call('HGET', key('plan', plan.id), 'last_route')
  for index, route in ipairs(plan.routes) do
    if route == last then from = 2 * index end
  end
  for step = 0, #lanes - 1 do
    local lane = lanes[(from + step) % #lanes + 1]
    local runnable = key('plan', plan.id, lane .. 'runnable')
    if call('EXISTS', key('plan', plan.id, lane .. 'ready'), runnable) > 0 then
      offer(plan.id, lane)
      if due(runnable, -1, 1)[1] then offer_in_stage(plan, lane) end
    end
  end
end
