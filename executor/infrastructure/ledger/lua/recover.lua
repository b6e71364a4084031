-- Takes back the stages whose lease has passed or whose message is lost. Admission sends them again.
-- Input: stages_queue, rollback_queue (the broker's lists). Result: {{task id, stage, ticket}, ...} for the leases.
local orphans = {}
for _, id in ipairs(due(key('leased'), now)) do
  local task = load_task(id)
  call('HINCRBY', task.key, 'losses', 1)
  call('HSET', task.key, 'newly_lost', 1)
  move(task, 'runnable', 0)
  orphans[#orphans + 1] = {task.id, task.stage, task.ticket}
end

-- Age alone proves nothing: a message is lost only if the queue is empty, or a later one has been claimed.
-- Senders publish a moment after the ledger marks a message, so "later" allows a second for overtaking.
for track, queue in pairs({[FORWARD] = input.stages_queue, [UNDO] = input.rollback_queue}) do
  local claimed = tonumber(call('HGET', key('fleet'), track .. 'claimed') or 0)
  if claimed > now then  -- The clock has been set back.
    call('HDEL', key('fleet'), track .. 'claimed')
    claimed = 0
  end
  local lost_before = now - config.in_transit
  if call('LLEN', queue) > 0 then lost_before = math.min(lost_before, claimed - 1000) end
  for _, id in ipairs(due(key(track .. 'sent'), lost_before)) do move(load_task(id), 'runnable', 0) end
end

local tenant = call('SRANDMEMBER', key('freed'))
if tenant then hand_over(tenant) end
return orphans
