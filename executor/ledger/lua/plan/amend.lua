-- Writes changes to Tasks without their leases, and with them any change to their plan.
-- Input: id; version, stale_at and optionally moves, as they were read; what write_plan takes, if the plan has changed;
--   tasks ({id, fields, queue_state (the new one, or false), starts_over; and as they were read, version, leased
--     and lost} each);
--   and optionally unstarted (see cancel_unstarted), and scan (to store) with scan_was (as it was read), or batch (the one that this carries out).
-- Result: 'outdated'; or the ids of the Tasks that were left out because they, or others among `unstarted`, have changed
--   since they were read.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/drop_journal.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move_from_worker.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/stale_at.lua
--- @include ledger/lua/lib/totals.lua
--- @include ledger/lua/lib/write_plan.lua
--- @include ledger/lua/lib/write_task.lua
--- @include ledger/lua/plan/cancel_unstarted.lua

local hash, batches = key('plan', input.id), key('plan', input.id, 'batches')

local function has_changed(task, amendment)
  local version, newly_lost = unpack(call('HMGET', task.key, 'version', 'newly_lost'))
  local is_leased, is_lost = task.queue_state == 'leased', newly_lost ~= false
  return tonumber(version) ~= amendment.version or is_leased ~= amendment.leased or is_lost ~= amendment.lost
end

local function requeue(task, queue_state)
  -- A new epoch makes any message that is on its way fail its claim.
  local epoch = call('HINCRBY', task.key, 'ticket', 1)
  if task.queue_state == 'ended' then call('HSET', task.key, 'outdated_ticket', epoch, 'reopened', serial()) end
  -- A Task can gain or lose its slot without an event, so only this script knows whether it has one to keep.
  if queue_state == 'ready' and HAS_SLOT[task.queue_state] then queue_state = 'runnable' end
  move_from_worker(task, queue_state, 0)
end

local function amend(task, amendment)
  write_task(task, amendment.fields)
  if not amendment.fields.deadline then call('HDEL', task.key, 'step_state') end
  if amendment.starts_over then
    call('HDEL', task.key, 'renewals', 'renew_every')
    call('ZREM', key('renewals'), task.id)
    drop_journal(task.id)
  end
  if amendment.queue_state then requeue(task, amendment.queue_state) end
end

local phase, plan_version, scan, moves = unpack(call('HMGET', hash, 'phase', 'version', 'scan', 'moves'))
if phase ~= 'live' or tonumber(plan_version) ~= input.version then return 'outdated' end
if input.moves and tonumber(moves or 0) ~= input.moves then return 'outdated' end
if stale_at(input.id) ~= input.stale_at then return 'outdated' end
-- A failover may have lost the chunk before this one, and the scan must not skip it.
if input.scan and (scan or '') ~= input.scan_was then return 'outdated' end
if input.batch and call('LINDEX', batches, 0) ~= input.batch then return 'outdated' end

if input.events then write_plan() end
local left_out = {}
for _, amendment in ipairs(input.tasks) do
  local task = load_task(amendment.id)
  if has_changed(task, amendment) then
    left_out[#left_out + 1] = task.id
  else
    amend(task, amendment)
  end
end
if input.unstarted and not cancel_unstarted(input.id, input.unstarted) then
  for _, task in ipairs(input.unstarted.tasks) do left_out[#left_out + 1] = task[1] end
end

if input.scan and #left_out == 0 then call('HSET', hash, 'scan', input.scan) end
if input.batch and #left_out == 0 then call('LPOP', batches) end
if input.ended then update_totals(input.id) else mark_dirty(input.id) end
return left_out
