-- Wakes the Tasks that are due, hands out slots and locks, and marks Tasks as sent while the window has room.
-- Plans take turns, by priority.
-- Result: {ms until there may be more or -1, {{task id, stage, ticket, tenant}, ...}}.
local woken = due(key('waiting'), now)
for _, id in ipairs(woken) do move(load_task(id), 'runnable', now) end

local function start(task, plan)
  if keep_lock(task) or (task.status == 'PENDING' and take_lock(task)) then return task end
  if plan.skip or task.status ~= 'PENDING' then
    -- Its claim finds that it has no lock, and the worker ends it.
    call('HSET', task.key, 'rival', holder(task) or '')
    return task
  end
  move(task, 'blocked', plan.rank + plan.serial)
end

local orders, steps = {}, 0
local wanted = room()
while #orders < wanted and steps < CHUNK do
  local plan_id = first(key('admissible'))
  if not plan_id then break end
  steps = steps + 1
  local plan = load_plan(plan_id)
  local id = first(key('plan', plan_id, 'runnable')) or (plan.has_slot and first(key('plan', plan_id, 'ready')))
  local task = id and start(load_task(id), plan)
  if task then
    move(task, 'sent', now)
    orders[#orders + 1] = {task.id, task.stage, call('HINCRBY', task.key, 'ticket', 1), task.tenant}
    call('ZADD', key('admissible'), plan.rank + serial(), plan_id)
  elseif not id then
    call('ZREM', key('admissible'), plan_id)
  end
end

if steps == CHUNK or #woken == CHUNK then return {0, orders} end
local soonest = first(key('waiting'))
return {soonest and tonumber(call('ZSCORE', key('waiting'), soonest)) - now or -1, orders}
