-- Writes a change to a plan. With `result`, the plan ends: its Celery result is stored and its retention begins.
-- Input: version (the one that was read), moves (optional, likewise), and what write_plan takes.
-- Result: 'ok' or 'outdated'. A repeat finds itself outdated, and its caller finds nothing left to do.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/write_plan.lua

local stored = call('HMGET', key('plan', input.id), 'phase', 'version', 'moves')
if stored[1] ~= 'live' or tonumber(stored[2]) ~= input.version then return 'outdated' end
if input.moves and tonumber(stored[3] or 0) ~= input.moves then return 'outdated' end

write_plan()
return 'ok'
