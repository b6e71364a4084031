-- Moves a Task from one queue state to another.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/groups.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/run_queue.lua
--- @include ledger/lua/lib/start_order.lua
--- @include ledger/lua/lib/unfinished.lua

local function rank_of(task)
  return task.track == UNDO and 0 or tonumber(call('HGET', key('plan', task.plan), 'rank') or LOWEST)
end

-- Messages are filed by rank, and then by time. Of the runnable Tasks, those within a stage go first.
local function shelve(task, place, score)
  task.shelf = shelf(task, place)
  if place == 'ready' then
    score = turn(task)
    if task.class then file_by_class(task, score) end
  elseif place == 'sent' then
    score = rank_of(task) * RANK + score
    if task.route ~= '' then call('SADD', key('queues'), task.queue_name) end
  elseif place == 'runnable' and task.in_stage then
    score = score - RANK
    offer_in_stage(load_plan(task.plan), task.lane)
  elseif place == 'blocked' then
    call('ZADD', key('plan', task.plan, 'blocked'), task.position, task.id)
  end
  if place ~= 'ended' then call('ZADD', task.shelf, score, task.id) end
  if place == 'ready' or place == 'runnable' then offer(task.plan, task.lane) end
end

-- Brings back the branches that stepped aside for a group.
local function wake_group(plan_id, group)
  local aside = key('plan', plan_id, 'aside', group)
  local found = call('ZRANGE', aside, 0, -1, 'WITHSCORES')
  for index = 1, #found, 2 do
    local lane, branch = string.match(found[index], '^(.*)|(.*)$')
    graft(plan_id, lane, branch, found[index + 1])
    offer(plan_id, lane)
  end
  if found[1] then call('DEL', aside) end
end

local function count_slots(task, slots)
  local in_flight = call('HINCRBY', key('plan', task.plan), 'in_flight', slots)
  for group in string.gmatch(task.class or '', '%S+') do
    count(key('plan', task.plan, 'groups'), group, slots)
    if slots < 0 then wake_group(task.plan, group) end
  end
  if slots > 0 then return end
  local plan = load_plan(task.plan)
  -- A plan that had a free slot all along has left no line for want of one.
  if in_flight + 1 == plan.max_concurrency then offer_slots(plan) end
  if in_flight > 0 then return end
  for _, route in ipairs(plan.routes) do
    if first_ready(plan, FORWARD .. route) then return end
  end
  nudge(task.plan)
end

local function move(task, place, score, why)
  local from, places = task.place, key('plan', task.plan, 'places')
  why = why or ''
  call('ZREM', task.shelf, task.id)
  if from == 'blocked' then call('ZREM', key('plan', task.plan, 'blocked'), task.id) end
  if from == 'ready' and task.class then
    for _, track in ipairs({FORWARD, UNDO}) do
      call('ZREM', branch_key(task.plan, track .. task.route, task.class), task.id)
    end
  end
  shelve(task, place, score)
  count(places, from .. ':' .. task.why, -1)
  count(places, place .. ':' .. why, 1)
  call('HSET', task.key, 'place', place, 'why', why)
  task.place, task.why = place, why

  if (from == 'ended') ~= (place == 'ended') and call('SISMEMBER', key('active'), task.plan) == 1 then
    add_unfinished(task.plan, place == 'ended' and -1 or 1)
  end
  local slots = (HAS_SLOT[place] and 1 or 0) - (HAS_SLOT[from] and 1 or 0)
  if slots ~= 0 then count_slots(task, slots) end
end
