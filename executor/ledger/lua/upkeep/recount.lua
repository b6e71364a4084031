-- Adds up the sums for quotas anew, from the plans that have not ended, unless those are too many for one script.
-- Input: none.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/unfinished.lua

if call('SCARD', key('active')) > CHUNK * 5 then return 'ok' end
call('DEL', key('unfinished'))
for _, id in ipairs(call('SMEMBERS', key('active'))) do
  add_to_sums(id, tonumber(call('HGET', key('plan', id), 'unfinished') or 0))
end
return 'ok'
