-- A worker's lease on a Task.
--- @include ledger/lua/lib/prelude.lua

-- The end of the lease that `token` holds on the Task, or nil if it has passed.
local function lease_end(task, token)
  if not task or task.queue_state ~= 'leased' or task.token ~= token then return nil end
  local expiry = tonumber(call('ZSCORE', key('leased'), task.id))
  return now < expiry and expiry or nil
end
