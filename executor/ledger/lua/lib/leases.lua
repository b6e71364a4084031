-- A worker's lease on a Task.
--- @include ledger/lua/lib/prelude.lua

-- The end of the lease that `token` holds on the Task, or nil if it has passed.
local function lease_end(task, token)
  if not task or task.place ~= 'leased' or task.token ~= token then return nil end
  local ends = tonumber(call('ZSCORE', key('leased'), task.id))
  return now < ends and ends or nil
end
