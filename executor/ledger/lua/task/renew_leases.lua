-- Renews leases that still hold, and their tenants' locks. A step that is overdue is named as its Task's `why`.
-- Input: leases ({token, task id, the step that its worker is in or false} each).
-- Result: {{token, lease end, 1 if the stage is to be terminated, 1 if a person has forced the Task on}, ...}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/leases.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/renew_lease.lua

local renewed = {}
for _, lease in ipairs(input.leases) do
  local token, task, step = lease[1], load_task(lease[2]), lease[3]
  local expiry, stop, overdue, forced = lease_end(task, token), nil, nil, nil
  if expiry then expiry, stop, overdue, forced = renew_lease(task, expiry, step) end
  if expiry then
    if overdue and task.why ~= step then move(task, 'leased', expiry, step) end
    renewed[#renewed + 1] = {token, expiry, stop and 1 or 0, forced and 1 or 0}
  end
end
return renewed
