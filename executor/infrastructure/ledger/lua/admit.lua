-- Wakes the Tasks that are due, hands out slots and locks, and marks Tasks as sent while the window has room.
-- Rollbacks go first. Plans take turns, by priority.
-- Result: {ms until there may be more or -1, {{task id, stage, ticket, tenant, phase}, ...}}.
local woken = due(key('waiting'), now)
for _, id in ipairs(woken) do move(load_task(id), 'runnable', now) end

local function start(task, plan)
  if keep_lock(task) or (not task.begun and take_lock(task)) then return task end
  if task.begun or (plan.skip and task.fresh) then
    -- Its claim finds that it has no lock, and the worker ends it.
    call('HSET', task.key, 'rival', holder(task) or '')
    return task
  end
  move(task, 'blocked', place_in_queue(task, plan))
end

local orders, steps = {}, 0
for _, track in ipairs({UNDO, FORWARD}) do
  local admissible = key(track .. 'admissible')
  local wanted = call('EXISTS', admissible) == 1 and #orders + room(track) or 0
  while #orders < wanted and steps < CHUNK do
    local plan_id = first(admissible)
    if not plan_id then break end
    steps = steps + 1
    local plan = load_plan(plan_id)
    local id = first(key('plan', plan_id, track .. 'runnable')) or (plan.has_slot and first_ready(plan_id, plan, track))
    local task = id and start(load_task(id), plan)
    if task then
      move(task, 'sent', now)
      orders[#orders + 1] = {task.id, task.stage, call('HINCRBY', task.key, 'ticket', 1), task.tenant, task.phase}
      call('ZADD', admissible, plan.rank + serial(), plan_id)
    elseif not id then
      call('ZREM', admissible, plan_id)
    end
  end
end

if steps == CHUNK or #woken == CHUNK then return {0, orders} end
local soonest = first(key('waiting'))
return {soonest and tonumber(call('ZSCORE', key('waiting'), soonest)) - now or -1, orders}
