-- Leaves what a restore has written to the next sweep. Input: id, restorer.
--- @include ledger/lua/lib/prelude.lua

if call('HGET', key('plan', input.id), 'restorer') == input.restorer then call('ZADD', key('sweeps'), now, input.id) end
return 'ok'
