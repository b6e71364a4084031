-- Stores a Task, and stops or frees its plan if that has changed the number of failures.
--- @include ledger/lua/lib/budgets.lua
--- @include ledger/lua/lib/store_task.lua

-- See store_task for `fields`.
local function write_task(task, fields)
  if store_task(task, fields) then check_budgets(task.plan) end
end
