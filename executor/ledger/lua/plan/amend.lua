-- Writes changes to Tasks without their leases, and with them any change to their plan.
-- Input: id, version, stale_at and scan_was (as they were read), what write_plan takes if the plan has changed, scan,
--   batch (the one that this carries out), and tasks ({id, version, leased, lost, change, place, starts_over} each).
-- Result: 'outdated', or the ids of the Tasks that have changed since they were read, and were left out.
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

local plan = key('plan', input.id)
local stored = call('HMGET', plan, 'phase', 'version', 'scan')
if stored[1] ~= 'live' or tonumber(stored[2]) ~= input.version or stale_at(input.id) ~= input.stale_at then
  return 'outdated'
end
-- A failover may have lost the chunk before this one, and the scan must not pass over it.
if input.scan and (stored[3] or '') ~= input.scan_was then return 'outdated' end
local batches = key('plan', input.id, 'batches')
if input.batch and call('LINDEX', batches, 0) ~= input.batch then return 'outdated' end
if input.events then write_plan() end

local left_out = {}
for _, amendment in ipairs(input.tasks) do
  local task = load_task(amendment.id)
  local version, lost = unpack(call('HMGET', task.key, 'version', 'newly_lost'))
  local moved = (task.queue_state == 'leased') ~= amendment.leased or (lost ~= false) ~= amendment.lost
  if tonumber(version) ~= amendment.version or moved then
    left_out[#left_out + 1] = task.id
  else
    write_task(task, amendment.change)
    if not amendment.change.deadline then call('HDEL', task.key, 'step_state') end
    if amendment.starts_over then
      call('HDEL', task.key, 'renewals', 'renew_every')
      call('ZREM', key('renewals'), task.id)
      drop_journal(task.id)
    end
    if amendment.place then
      -- A message that is on its way must fail its claim.
      local epoch = call('HINCRBY', task.key, 'ticket', 1)
      if task.queue_state == 'ended' then call('HSET', task.key, 'outdated_ticket', epoch, 'reopened', serial()) end
      -- A Task can gain or lose its slot with no event, so only here is it known whether it has one to keep.
      move_from_worker(task, amendment.place == 'ready' and HAS_SLOT[task.queue_state] and 'runnable' or amendment.place, 0)
    end
  end
end

if input.scan and #left_out == 0 then call('HSET', plan, 'scan', input.scan) end
if input.batch and #left_out == 0 then call('LPOP', batches) end
if input.ended then update_totals(input.id) else mark_dirty(input.id) end
return left_out
