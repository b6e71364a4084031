-- Makes a waiting Task due no later than a given time, if it still waits for the same thing.
-- Input: id, why, time.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua

if call('HGET', key('task', input.id), 'why') == input.why then
  call('ZADD', key('waiting'), 'XX', 'LT', input.time, input.id)
end
return 'ok'
