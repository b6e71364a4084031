-- Reads the changes that other Tasks have made to these Tasks' tenants since their plans were submitted.
-- Input: ids, limit (of changes for each Task), before (optional: only changes with a lower serial number).
-- Result: {the Task's own change, {another's change, ...}} for each Task that has such changes, the latest first.
--   A change is {task id, first_took or 0, took or 0, subjects or '', reopened or 0}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/load_task.lua

-- `listed_at` is the Task's score in the tenant's index. An archived Task has its `took` only there.
local function change_of(id, listed_at)
  local first_took, took, subjects, reopened =
    unpack(call('HMGET', key('task', id), 'first_took', 'took', 'subjects', 'reopened'))
  return {id, tonumber(first_took or 0), tonumber(listed_at or took or 0), subjects or '', tonumber(reopened or 0)}
end

local function changes_of_others(task)
  local others, plan_order = {}, call('HGET', key('plan', task.plan), 'order')
  if not plan_order then return others end
  local latest = input.before and '(' .. input.before or '+inf'
  -- One more is read, because the Task's own change may be among them.
  local listed =
    call('ZREVRANGEBYSCORE', changes(task.tenant), latest, '(' .. plan_order, 'WITHSCORES', 'LIMIT', 0, input.limit + 1)
  for index = 1, #listed, 2 do
    local id, listed_at = listed[index], listed[index + 1]
    if id ~= task.id and #others < input.limit then others[#others + 1] = change_of(id, listed_at) end
  end
  return others
end

local found = {}
for _, id in ipairs(input.ids) do
  local task = load_task(id)
  local others = task and changes_of_others(task) or {}
  if others[1] then found[#found + 1] = {change_of(id), others} end
end
return found
