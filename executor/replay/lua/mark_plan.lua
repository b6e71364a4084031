-- Notes whether a plan differs from its events, unless it has gone meanwhile. Input: id, drifted. Result: 1 if that is news.
--- @include ledger/lua/lib/prelude.lua
--- @include replay/lua/lib/is_there.lua

if not input.drifted then return call('SREM', key('drifted'), input.id) end
return is_there(input.id) and call('SADD', key('drifted'), input.id) or 0
