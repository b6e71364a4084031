-- Stores an action on many Tasks, in batches that any process may then carry out.
-- Input: id, version (the one that was read), batches, and what write_plan takes if the plan has changed.
-- Result: 'ok' or 'outdated'. A batch that is stored twice finds nothing left to do the second time.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/write_plan.lua

local plan = key('plan', input.id)
local phase, version = unpack(call('HMGET', plan, 'phase', 'version'))
if phase ~= 'live' or tonumber(version) ~= input.version then return 'outdated' end

if input.events then write_plan() end
for from = 1, #input.batches, CHUNK do
  call('RPUSH', key('plan', input.id, 'batches'), unpack(input.batches, from, math.min(from + CHUNK - 1, #input.batches)))
end
-- Whoever has read the plan without these must not end it.
call('HINCRBY', plan, 'moves', 1)
mark_dirty(input.id)
return 'ok'
