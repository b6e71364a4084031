-- Takes back the stages whose lease has passed or whose message is lost. Admission sends them again.
-- Input: stages_queue, rollback_queue (the broker's lists). Result: {{task id, stage, ticket}, ...} for the leases.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/lib/load_from.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include ledger/lua/lib/sorted_sets.lua

local orphans = {}
for _, id in ipairs(due(key('leased'), now)) do
  local task = load_from(key('leased'), id)
  if task then
    call('HINCRBY', task.key, 'losses', 1)
    call('HSET', task.key, 'newly_lost', 1)
    move(task, 'runnable', 0)
    measure({lease_expiries = 1})
    orphans[#orphans + 1] = {task.id, task.stage, task.epoch}
  end
end

local lists = {[FORWARD] = input.stages_queue, [UNDO] = input.rollback_queue}
for _, name in ipairs(call('SRANDMEMBER', key('queues'), CHUNK)) do
  local queue = queue_prefix_of(name)
  if call('EXISTS', key(queue .. 'sent')) == 1 then
    lists[queue] = input.stages_queue .. '.' .. name
  elseif not has_worker(queue) then
    call('SREM', key('queues'), name)
    call('UNLINK', key(queue .. 'workers'), key(queue .. 'workers', 'concurrency'))
    for _, field in ipairs({'capacity', 'claimed', 'turns'}) do call('HDEL', key('fleet'), queue .. field) end
    for rank = 0, LOWEST_RANK do call('HDEL', key('fleet'), queue .. 'turn' .. rank, queue .. AGED .. rank) end
  end
end

-- Age alone proves nothing: a message is lost only if the queue is empty, or a later one has been claimed.
-- Senders publish a moment after the ledger marks a message, so "later" allows a second for overtaking.
local left = CHUNK
for queue, list in pairs(lists) do
  local claimed = tonumber(call('HGET', key('fleet'), queue .. 'claimed') or 0)
  if claimed > now then  -- The clock has been set back.
    call('HDEL', key('fleet'), queue .. 'claimed')
    claimed = 0
  end
  local sent, lost_before = key(queue .. 'sent'), now - config.in_transit
  -- A list that cannot be read has taken no message either, and must not stop the recovery of the rest.
  local length = redis.pcall('LLEN', list)
  if type(length) == 'number' and length > 0 then lost_before = math.min(lost_before, claimed - 1000) end
  for rank = 0, LOWEST_RANK do
    for _, id in ipairs(call('ZRANGEBYSCORE', sent, rank * RANK, rank * RANK + lost_before, 'LIMIT', 0, left)) do
      local task = load_from(sent, id)
      if task then move(task, 'runnable', 0) end
      measure({lost_messages = 1})
      left = left - 1
    end
  end
end

local tenant = call('SRANDMEMBER', key('freed'))
if tenant then hand_over(tenant) end
return orphans
