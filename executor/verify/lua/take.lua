-- Leases tenants of the queue's verifications to a worker, within their plans' caps. Verifications take turns.
-- A leased tenant stays pending, scored by its lease's end, so it is due again if its worker is lost.
-- Input: queue_name, token, room (the most tenants to take).
-- Result: {now, the ms until a rate allows more or else -1, {lease, ...}}. A lease is
--   {verification id, plan id, the Task of `before` or '', item, slot, row, workers lost, the lease's end}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include verify/lua/lib/keys.lua

local TURNS = 10
-- A rate lets this many ms of it start at once, as in admission.
local BURST = 100

local leases, next_in = {}, -1

-- A plan's own Tasks count against its caps, unless no worker runs them. A command then verifies by itself.
local function tasks_are_running()
  return call('ZCOUNT', key(queue_prefix_of(input.queue_name) .. 'workers'), '(' .. now, '+inf') > 0
end

local function groups_in(text)
  return string.gmatch(text, '((%d+):%S+)')
end

-- Returns a function that counts the slots in use in a group, and one that takes slots in an item's groups.
local function count_groups(plan_id, slots, with_tasks)
  local used = {}
  local function in_use(group)
    used[group] = used[group] or tonumber(with_tasks and call('HGET', key('plan', plan_id, 'groups'), group) or 0)
    return used[group]
  end
  local function use(item)
    for group in groups_in(item) do used[group] = in_use(group) + 1 end
  end
  for _, slot in ipairs(slots) do use(slot) end
  return in_use, use
end

local function fits(item, in_use)
  for group, cap in groups_in(item) do
    if in_use(group) >= tonumber(cap) then return false end
  end
  return true
end

local function take_token(plan_id, pace, admitted_until)
  if pace == 0 then return true end
  local bucket = key('verifying', plan_id, 'rate')
  local full_at = math.max(now, admitted_until, tonumber(call('GET', bucket) or 0))
  local wait = math.ceil(full_at - BURST - now)
  if wait > 0 then
    next_in = next_in < 0 and wait or math.min(next_in, wait)
    return false
  end
  call('SET', bucket, full_at + pace, 'PX', math.ceil(pace) + BURST + 1)
  return true
end

local function lease(id, plan_id, before_task, item)
  local pending, index = pending_key(id, input.queue_name), string.match(item, '^%d+')
  local results, slot, lease_end = key('verification', id, 'results'), input.token .. id .. ' ' .. item, now + config.lease
  local row, losses = call('HGET', results, index), 0
  -- A tenant that was never leased is scored by its turn, which is below zero.
  if tonumber(call('ZSCORE', pending, item)) > 0 then
    losses = call('HINCRBY', key('verification', id), 'lost:' .. index, 1)
  end
  call('ZADD', pending, lease_end, item)
  call('ZADD', slots_key(plan_id), lease_end, slot)
  keep_for(slots_key(plan_id), config.lease)
  leases[#leases + 1] = {id, plan_id, before_task or '', item, slot, row, losses, lease_end}
end

local function take_from(id, plan_id)
  local max_concurrency, in_flight, pace, admitted_until, before_task = unpack(call('HMGET', key('plan', plan_id),
    'max_concurrency', 'in_flight', 'pace', 'admitted_until', 'before_task'))
  call('ZREMRANGEBYSCORE', slots_key(plan_id), '-inf', now)
  local slots, with_tasks = call('ZRANGE', slots_key(plan_id), 0, -1), tasks_are_running()
  -- A plan that has gone has no cap. Its tenants are still taken, and found to be unknown.
  local free = math.min(tonumber(max_concurrency or CHUNK) - tonumber(with_tasks and in_flight or 0), CHUNK) - #slots
  if free <= 0 then return end
  local in_use, use = count_groups(plan_id, slots, with_tasks)
  for _, item in ipairs(due(pending_key(id, input.queue_name), now)) do
    if free == 0 or #leases == input.room then return end
    if fits(item, in_use) then
      if not take_token(plan_id, tonumber(pace or 0), tonumber(admitted_until or 0)) then return end
      lease(id, plan_id, before_task, item)
      use(item)
      free = free - 1
    end
  end
end

local offered = key('verifications', input.queue_name)
for _, id in ipairs(call('ZRANGE', offered, 0, TURNS - 1)) do
  if #leases == input.room then break end
  local plan_id = call('HGET', key('verification', id), 'plan_id')
  if plan_id and call('EXISTS', pending_key(id, input.queue_name)) == 1 then
    call('ZADD', offered, now, id)
    take_from(id, plan_id)
  else
    call('ZREM', offered, id)
  end
end
return {now, next_in, leases}
