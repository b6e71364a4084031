-- Renews leases that still hold, and their tenants' locks. A step that is overdue is named as its Task's `why`.
-- Input: leases ({token, task id, the step that its worker is in or false} each).
-- Result: {{token, lease end, 1 if the stage is to be terminated}, ...}.
local renewed = {}
for _, lease in ipairs(input.leases) do
  local token, task, step = lease[1], load_task(lease[2]), lease[3]
  local ends, stop, overdue = lease_end(task, token), nil, nil
  if ends then ends, stop, overdue = renew_lease(task, ends, step) end
  if ends then
    if overdue and task.why ~= step then move(task, 'leased', ends, step) end
    renewed[#renewed + 1] = {token, ends, stop and 1 or 0}
  end
end
return renewed
