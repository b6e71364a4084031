-- Writes a change to a plan. With `result`, the plan ends: its Celery result is stored, and its retention begins.
-- If this is sent twice, the repeat is outdated, and its caller finds nothing left to do.
-- Input: version and optionally moves, as they were read; what write_plan takes; and optionally hook, the new Task
--   of a hook: its id, stored (names and values for its hash), and fields (see write_task).
-- Result: 'ok' or 'outdated'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/write_plan.lua
--- @include ledger/lua/lib/write_task.lua

local function add_hook(given)
  call('HSET', key('task', given.id), 'place', 'ready', unpack(given.stored))
  local task = load_task(given.id)
  write_task(task, given.fields)
  call('ZADD', key('tenant', task.tenant), call('HGET', key('plan', input.id), 'serial'), task.id)
  move(task, 'ready')
end

local phase, version, moves = unpack(call('HMGET', key('plan', input.id), 'phase', 'version', 'moves'))
if phase ~= 'live' or tonumber(version) ~= input.version then return 'outdated' end
if input.moves and tonumber(moves or 0) ~= input.moves then return 'outdated' end

write_plan()
if input.hook then add_hook(input.hook) end
return 'ok'
