-- Renews the leases that are still valid, and their tenants' locks. An overdue step becomes its Task's `why`.
-- Input: leases ({token, task id, the step that its worker is in} each). The step is false if there is none or it
--   is fenced, and true if its stage's start is not stored yet.
-- Result: {token, lease end, 1 if the stage is to be terminated, 1 if a person has forced the Task on} for each lease
--   that was renewed.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/leases.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/renew_lease.lua

local function renew(token, task_id, step)
  local task = load_task(task_id)
  local old_expiry = lease_end(task, token)
  if not old_expiry then return nil end
  local expiry, terminated, overdue, forced = renew_lease(task, old_expiry, step)
  if not expiry then return nil end
  if overdue and step ~= true and task.why ~= step then move(task, 'leased', expiry, step) end
  return {token, expiry, terminated and 1 or 0, forced and 1 or 0}
end

local renewed = {}
for _, lease in ipairs(input.leases) do renewed[#renewed + 1] = renew(unpack(lease)) end
return renewed
