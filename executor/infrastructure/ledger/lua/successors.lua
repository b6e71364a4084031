-- Input: ids. Result: {{task id, the id of the Task that has changed its tenant since}, ...}.
local found = {}
for _, id in ipairs(input.ids) do
  local task = load_task(id)
  local later = task and successor(task)
  if later then found[#found + 1] = {id, later} end
end
return found
