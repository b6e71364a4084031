-- Adds to the index of changes to a tenant.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/serial.lua

-- Notes that the Task is about to act on these subjects, which are digests with spaces between them.
-- The Task's fields `first_took` and `took` have the serial numbers of its first and its last change.
local function note_change(task, subjects)
  local order, noted = serial(), call('HGET', task.key, 'subjects') or ' '
  local is_noted = subjects == '' or string.find(noted, ' ' .. subjects .. ' ', 1, true)
  if not is_noted then noted = noted .. subjects .. ' ' end
  call('HSET', task.key, 'took', order, 'subjects', noted)
  call('HSETNX', task.key, 'first_took', order)
  call('ZADD', changes(task.tenant), order, task.id)
end
