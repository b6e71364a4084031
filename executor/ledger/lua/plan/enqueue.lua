-- Stores an action on many Tasks, in batches that any process may then carry out.
-- A batch that is stored twice finds nothing left to do the second time.
-- Input: id, version (as it was read), batches; and what write_plan takes, if the plan has changed.
-- Result: 'ok' or 'outdated'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/write_plan.lua

local hash = key('plan', input.id)
local phase, version = unpack(call('HMGET', hash, 'phase', 'version'))
if phase ~= 'live' or tonumber(version) ~= input.version then return 'outdated' end

if input.events then write_plan() end
for from = 1, #input.batches, CHUNK do
  local to = math.min(from + CHUNK - 1, #input.batches)
  call('RPUSH', key('plan', input.id, 'batches'), unpack(input.batches, from, to))
end
-- A process that read the plan before these batches were there must not end it.
call('HINCRBY', hash, 'moves', 1)
mark_dirty(input.id)
return 'ok'
