-- Reads the first of these plans, and as many more as fit in a chunk of lanes and causes.
-- Input: ids. Result: {what read_plan gives, the id of the plan's last entry} for each that was read.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/last_entry.lua
--- @include ledger/lua/lib/read_plan.lua

local found, left = {}, CHUNK
for index, id in ipairs(input.ids) do
  local plan = read_plan(id)
  found[index] = {plan, last_entry(id)}
  left = left - (plan[2] and #plan[6] + #plan[7] or 1)
  if left <= 0 then break end
end
return found
