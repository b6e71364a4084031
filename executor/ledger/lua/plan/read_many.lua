-- Reads the first of these plans, and as many more as fit in a chunk of partitions and causes.
-- Input: ids.
-- Result: {what read_plan returns, the id of the plan's last history entry} for each plan that was read.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/last_entry.lua
--- @include ledger/lua/lib/read_plan.lua

local found, left = {}, CHUNK
for index, id in ipairs(input.ids) do
  local plan, size = read_plan(id)
  found[index] = {plan, last_entry(id)}
  left = left - size
  if left <= 0 then break end
end
return found
