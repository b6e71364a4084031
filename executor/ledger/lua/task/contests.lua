-- Reads the changes that have been made to Tasks' tenants since their plans were submitted, the latest first.
-- Input: ids, before (optional; only changes earlier than this), limit (for each Task).
-- Result: {{the Task's own change, {another's change, ...}}, ...}, without the Tasks that have no others.
--   A change is {task id, first_took or 0, took or 0, subjects or '', reopened or 0}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/load_task.lua

local function change_of(id)
  local stored = call('HMGET', key('task', id), 'first_took', 'took', 'subjects', 'reopened')
  return {id, tonumber(stored[1] or 0), tonumber(stored[2] or 0), stored[3] or '', tonumber(stored[4] or 0)}
end

local found = {}
for _, id in ipairs(input.ids) do
  local task, others = load_task(id), {}
  local order = task and call('HGET', key('plan', task.plan), 'order')
  if order then
    local latest = input.before and '(' .. input.before or '+inf'
    local listed = call('ZREVRANGEBYSCORE', changes(task.tenant), latest, '(' .. order, 'WITHSCORES', 'LIMIT', 0, input.limit + 1)
    for index = 1, #listed, 2 do
      if listed[index] ~= id and #others < input.limit then
        others[#others + 1] = change_of(listed[index])
        -- An archived Task keeps its time only here.
        others[#others][3] = tonumber(listed[index + 1])
      end
    end
  end
  if others[1] then found[#found + 1] = {change_of(id), others} end
end
return found
