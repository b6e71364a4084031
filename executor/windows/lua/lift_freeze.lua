-- Lifts a freeze, and has admission look again at every plan that a closure holds up.
-- Input: id, notice (id, events, trace).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include windows/lua/lib/freezes.lua

if call('HEXISTS', key('freezes'), input.id) == 0 then return 'ok' end
prune_freezes(input.id)
call('ZUNIONSTORE', key('alarms'), 1, key('alarms'), 'WEIGHTS', 0)
announce(input.notice)
return 'ok'
