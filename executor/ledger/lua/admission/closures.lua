-- A closure is a closed window, or a freeze in force. It keeps a Task from starting, and stops nothing else.
-- Time alone can begin one, so admission, the hand-over of a tenant, the claim and the first commit each ask anew.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/freeze.lua
--- @include ledger/lua/admission/rules/window.lua
--- @include ledger/lua/lib/partitions.lua

-- The closure of a freeze that covers all of a plan's tenants.
local WHOLE_PLAN = 'plan'

-- Tells whether the Task's next stage would be its start. A retry is a start, and so is the stage after a preflight.
local function is_about_to_start(task)
  if task.direction == UNDO or task.in_stage or (task.hook and task.hook ~= 'before') then return false end
  if not task.begun then return true end
  return task.stage == 0 and string.find(call('HGET', task.key, 'counters') or '', '^VALIDATING:') ~= nil
end

-- Returns the closure that keeps the Task from starting, and when it ends; or nil.
local function find_closure(task)
  if not is_about_to_start(task) then return nil end
  local freeze = freeze_of_plan(task.plan)
  if freeze then return WHOLE_PLAN, freeze.ends end
  if task.hook then return nil end
  freeze = freeze_of_tenant(task.plan, task.tenant)
  if freeze then return 'freeze:' .. freeze.id, freeze.ends end
  local opens_at = task.window and window_opens_at(task.plan, task.window)
  if opens_at then return 'window:' .. task.window, opens_at end
end
