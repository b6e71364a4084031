-- Notes that a plan needs no advancing until `due`, or none at all, unless it has been marked since it was read.
-- Input: id, dirty_marks (as they were read), due (optional).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua

if tonumber(call('HGET', key('plan', input.id), 'nudges') or 0) ~= input.dirty_marks then return 'ok' end
if input.due then
  call('ZADD', key('due'), 'XX', input.due, input.id)
else
  call('ZREM', key('due'), input.id)
end
return 'ok'
