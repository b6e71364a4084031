-- Renews leases that still hold, and their tenants' locks.
-- Input: leases ({token, task id} each). Result: {{token, lease end or 0 for a stage that is terminated}, ...}.
local renewed = {}
for _, lease in ipairs(input.leases) do
  local task = load_task(lease[2])
  local ends = lease_end(task, lease[1])
  ends = ends and renew_lease(task, ends)
  if ends then renewed[#renewed + 1] = {lease[1], ends} end
end
return renewed
