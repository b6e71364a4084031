-- Hides an ended plan that has been written to a file. Sweeping then deletes its keys.
-- Input: id, entry (the last entry of the history in the file), file.
-- Result: 'ok'; or 'outdated', if the plan has changed since.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/last_entry.lua
--- @include ledger/lua/lib/listing.lua

local plan = key('plan', input.id)
local phase, ended_as, archived_at = unpack(call('HMGET', plan, 'phase', 'ended_as', 'archived_at'))
if phase == 'archived' and archived_at == input.entry then return 'ok' end
if phase ~= 'live' or ended_as == '' or last_entry(input.id) ~= input.entry then return 'outdated' end
hide_plan(input.id, 'archived')
call('HSET', plan, 'file', input.file, 'archived_at', input.entry)
call('ZADD', key('sweeps'), now, input.id)
return 'ok'
