-- Takes back the stages whose lease has expired or whose message is lost, so that admission sends them again.
-- Input: stages_queue, rollback_queue (the names of the broker's lists).
-- Result: {task id, stage, epoch} for each expired lease.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/lib/load_from.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include ledger/lua/lib/sorted_sets.lua

-- A sender publishes a message a moment after the ledger marks it sent. So another may overtake it by this many ms.
local OVERTAKING = 1000

local function recover_leases()
  local expired = {}
  for _, id in ipairs(due(key('leased'), now)) do
    local task = load_from(key('leased'), id)
    if task then
      call('HINCRBY', task.key, 'losses', 1)
      call('HSET', task.key, 'newly_lost', 1)
      move(task, 'runnable', 0)
      measure({lease_expiries = 1})
      expired[#expired + 1] = {task.id, task.stage, task.epoch}
    end
  end
  return expired
end

local function forget_queue(name, queue)
  call('SREM', key('queues'), name)
  call('UNLINK', key(queue .. 'workers'), key(queue .. 'workers', 'concurrency'))
  for _, field in ipairs({'capacity', 'claimed', 'turns'}) do call('HDEL', key('fleet'), queue .. field) end
  call('HDEL', key('fleet'), UNDO .. queue .. 'claimed')
  for rank = 0, LOWEST_RANK do call('HDEL', key('fleet'), queue .. 'turn' .. rank, queue .. AGED .. rank) end
end

-- Returns the broker's lists, of stages and of undos, for each queue that may have messages.
-- Forgets the named queues that are out of use.
local function lists_in_use()
  local lists = {[FORWARD] = {input.stages_queue, input.rollback_queue}, [UNDO] = {input.rollback_queue, input.rollback_queue}}
  for _, name in ipairs(call('SRANDMEMBER', key('queues'), CHUNK)) do
    local queue = queue_prefix_of(name)
    if call('EXISTS', key(queue .. 'sent')) == 1 then
      lists[queue] = {input.stages_queue .. '.' .. name, input.rollback_queue .. '.' .. name}
    elseif not has_worker(queue) then
      forget_queue(name, queue)
    end
  end
  return lists
end

-- Returns a time. The unclaimed messages that were sent until then are lost.
-- Age alone proves nothing: a message is lost only if the list is empty, or a later message has been claimed.
local function lost_until(partition, list)
  local latest_claimed = tonumber(call('HGET', key('fleet'), partition .. 'claimed') or 0)
  if latest_claimed > now then
    -- The clock has been set back.
    call('HDEL', key('fleet'), partition .. 'claimed')
    latest_claimed = 0
  end
  -- A list that cannot be read has taken no message either, and must not stop the recovery of the others.
  local length = redis.pcall('LLEN', list)
  if type(length) == 'number' and length > 0 then return math.min(now - config.in_transit, latest_claimed - OVERTAKING) end
  return now - config.in_transit
end

local function recover_messages()
  local left = CHUNK
  for queue, lists in pairs(lists_in_use()) do
    local sent = key(queue .. 'sent')
    local stages_until = lost_until(queue, lists[1])
    local undos_until = lost_until(undoes(queue) and queue or UNDO .. queue, lists[2])
    for rank = 0, LOWEST_RANK do
      local time = rank == 0 and undos_until or stages_until
      for _, id in ipairs(call('ZRANGEBYSCORE', sent, rank * RANK, rank * RANK + time, 'LIMIT', 0, left)) do
        local task = load_from(sent, id)
        if task then move(task, 'runnable', 0) end
        measure({lost_messages = 1})
        left = left - 1
      end
    end
  end
end

local expired_leases = recover_leases()
recover_messages()
-- A freed tenant had more waiters than one hand-over could try.
local freed_tenant = call('SRANDMEMBER', key('freed'))
if freed_tenant then hand_over(freed_tenant) end
return expired_leases
