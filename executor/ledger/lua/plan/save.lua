-- Writes a change to a plan. With `result`, the plan ends: its Celery result is stored, and its retention begins.
-- If this is sent twice, the repeat is outdated, and its caller finds nothing left to do.
-- Input: version and optionally moves, as they were read; and what write_plan takes.
-- Result: 'ok' or 'outdated'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/write_plan.lua

local phase, version, moves = unpack(call('HMGET', key('plan', input.id), 'phase', 'version', 'moves'))
if phase ~= 'live' or tonumber(version) ~= input.version then return 'outdated' end
if input.moves and tonumber(moves or 0) ~= input.moves then return 'outdated' end

write_plan()
return 'ok'
