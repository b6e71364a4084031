-- A plan's sleeping Tasks are in one sorted set for each closure, by start order. `plan:ID:asleep` names those sets.
-- A closure is `window:NUMBER` or `freeze:ID`; see admission/closures.lua. The Tasks that wait for another plan to
-- bring their tenants a required version sleep in the same way, under `requires:PLAN`.
--- @include ledger/lua/lib/prelude.lua

local function sleepers_key(plan_id, closure)
  return key('plan', plan_id, 'asleep', closure)
end

-- Returns the id of the plan that a closure waits for, or nil if it is a window or a freeze.
local function awaited_plan(closure)
  return string.match(closure, '^requires:(.*)$')
end

local function closures_with_sleepers(plan_id)
  return call('SMEMBERS', key('plan', plan_id, 'asleep'))
end

local function add_sleeper(plan_id, closure, order, task_id)
  call('ZADD', sleepers_key(plan_id, closure), order, task_id)
  call('SADD', key('plan', plan_id, 'asleep'), closure)
end

local function forget_if_empty(plan_id, closure)
  if call('EXISTS', sleepers_key(plan_id, closure)) == 0 then call('SREM', key('plan', plan_id, 'asleep'), closure) end
end
