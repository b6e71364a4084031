-- Ends a restore's reservation, so that the next sweep deletes what it has written.
-- Input: id, restorer.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua

if call('HGET', key('plan', input.id), 'restorer') == input.restorer then
  call('ZADD', key('sweeps'), now, input.id)
end
return 'ok'
