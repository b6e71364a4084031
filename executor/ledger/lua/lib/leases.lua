-- A worker's lease on a Task.
--- @include ledger/lua/lib/prelude.lua

-- Returns when the lease with this token expires. Returns nil if it has expired, or the Task has no such lease.
local function lease_end(task, token)
  if not task or task.queue_state ~= 'leased' or task.token ~= token then return nil end
  local expiry = tonumber(call('ZSCORE', key('leased'), task.id))
  return now < expiry and expiry or nil
end
