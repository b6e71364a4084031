-- Adds to the index of changes to a tenant.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/serial.lua

-- Notes that the Task is about to act on these subjects, which are digests with spaces between them.
local function note_change(task, subjects)
  local took, earlier = serial(), call('HGET', task.key, 'subjects') or ' '
  if subjects ~= '' and not string.find(earlier, ' ' .. subjects .. ' ', 1, true) then earlier = earlier .. subjects .. ' ' end
  call('HSET', task.key, 'took', took, 'subjects', earlier)
  call('HSETNX', task.key, 'first_took', took)
  call('ZADD', changes(task.tenant), took, task.id)
end
