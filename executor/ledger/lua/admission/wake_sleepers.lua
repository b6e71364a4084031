-- Makes sleeping Tasks ready once their closures have ended, a chunk at a time.
-- A Task that a start limit stops sleeps on, so a later wave is not woken and put back to sleep each night.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/freeze.lua
--- @include ledger/lua/admission/rules/window.lua
--- @include ledger/lua/lib/alarms.lua
--- @include ledger/lua/lib/asleep.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/load_from.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/sorted_sets.lua

-- After this many ms, admission checks again whether a plan that others wait for has ended. One that its budget has
-- stopped ends with unfinished Tasks, so no Task's end wakes its dependents.
local AWAITED_CHECK_INTERVAL = 1000

-- Returns when the closure ends, or false if it has ended.
local function closure_ends_at(plan_id, closure)
  local kind, id = string.match(closure, '^(%a+):(.*)$')
  if kind == 'requires' then return call('SISMEMBER', key('active'), id) == 1 and now + AWAITED_CHECK_INTERVAL end
  if kind == 'window' then
    local opens_at = window_opens_at(plan_id, id)
    -- Advancing the plan renews the openings.
    if opens_at == NEVER then mark_dirty(plan_id) end
    return opens_at
  end
  for _, freeze in ipairs(freezes_of(plan_id)) do
    if freeze.id == id then return freeze.ends end
  end
  return false
end

-- Returns the first sleeper of a set that the start limits allow, or nil.
local function first_sleeper(plan, zset)
  local id, order = unpack(call('ZRANGEBYSCORE', zset, '-inf', '(' .. plan.limit, 'WITHSCORES', 'LIMIT', 0, 1))
  return id and {id = id, order = tonumber(order), zset = zset}
end

-- Returns the first sleeper of each closure that has ended, and sets the alarm for the others.
local function sleepers_to_wake(plan, closures)
  local sleepers = {}
  for _, closure in ipairs(closures) do
    local sleeper = first_sleeper(plan, sleepers_key(plan.id, closure))
    local ends_at = sleeper and closure_ends_at(plan.id, closure)
    if ends_at then
      set_alarm(plan.id, ends_at)
    elseif sleeper then
      sleepers[#sleepers + 1] = sleeper
    end
  end
  return sleepers
end

local function take_earliest(sleepers)
  local earliest = 1
  for index = 2, #sleepers do
    if sleepers[index].order < sleepers[earliest].order then earliest = index end
  end
  return table.remove(sleepers, earliest)
end

-- A plan that has stood still measures its pace from here on, or its sleep would count as work.
local function note_waking(plan)
  local hash = key('plan', plan.id)
  if tonumber(call('HGET', hash, 'in_flight') or 0) > 0 or not has_task_to_start(plan) then return end
  call('HSET', hash, 'woke_at', now, 'ended_at_waking', call('HGET', key('plan', plan.id, 'places'), 'ended:') or 0)
end

-- Wakes up to `most` Tasks in their start order, and returns a measure of the work that it has done.
local function wake_plan(plan, most)
  call('ZREM', key('alarms'), plan.id)
  local closures, woken = closures_with_sleepers(plan.id), 0
  local sleepers = sleepers_to_wake(plan, closures)
  while sleepers[1] and woken < most do
    local sleeper = take_earliest(sleepers)
    local task = load_from(sleeper.zset, sleeper.id)
    if task then move(task, 'ready') end
    sleepers[#sleepers + 1] = first_sleeper(plan, sleeper.zset)
    woken = woken + 1
  end
  if sleepers[1] then set_alarm(plan.id, now) end
  note_waking(plan)
  -- Under a freeze of the whole plan, its Tasks stay ready and it leaves the run queues.
  join_run_queues(plan)
  return 1 + woken + #closures + #plan.queue_prefixes
end

local function wake_sleepers()
  -- The same script goes on to admit a chunk, so this takes only half of one.
  local left = CHUNK / 2
  for _, id in ipairs(due(key('alarms'), now)) do
    left = left - wake_plan(load_plan(id), left)
    if left <= 0 then return end
  end
end
