-- Records whether a plan differs from its events. A plan that has gone meanwhile is not marked.
-- Input: id, drifted.
-- Result: 1 if that changed the record, or 0.
--- @include ledger/lua/lib/prelude.lua
--- @include replay/lua/lib/is_there.lua

if not input.drifted then return call('SREM', key('drifted'), input.id) end
if not is_there(input.id) then return 0 end
return call('SADD', key('drifted'), input.id)
