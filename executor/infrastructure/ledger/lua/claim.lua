-- Gives a stage to the first worker that asks for it. The same token may ask again.
-- Input: id, stage, ticket, token.
-- Result: 'twin' (this very message has been claimed), 'duplicate', or what the worker needs to run the stage.
local task = load_task(input.id)
if not task or task.ticket ~= input.ticket then return 'duplicate' end

local ends = lease_end(task, input.token)
if not ends then
  if task.place ~= 'sent' or task.stage ~= input.stage then return 'twin' end
  -- Messages sent well before this one, and still unclaimed, are lost.
  local sent_at = tonumber(call('ZSCORE', task.shelf, task.id))
  if sent_at > tonumber(call('HGET', key('fleet'), task.track .. 'claimed') or 0) then
    call('HSET', key('fleet'), task.track .. 'claimed', sent_at)
  end
  ends = now + config.lease
  move(task, 'leased', ends)
  call('HSET', task.key, 'token', input.token)
end

local stored = call('HMGET', task.key, 'state', 'outputs', 'step_state', 'losses', 'newly_lost', 'rival')
local plan = load_plan(task.plan)
local gate = may_start(task, plan) and 'open' or plan.gate == 'paused' and 'paused' or 'closed'
return {
  now, ends, gate, keep_lock(task) and 1 or 0,
  stored[1], stored[2] or '', stored[3] or '', tonumber(stored[4] or 0), tonumber(stored[5] or 0),
  stored[6] or holder(task) or '', not (task.fresh or task.begun) and successor(task, task.track == UNDO) or '',
}
