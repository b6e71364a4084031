-- Makes a Task's next renewal due after a tenth of its interval, so that another worker can try it soon.
-- Input: id.
-- Result: 1.
--- @include ledger/lua/lib/prelude.lua

local interval = call('HGET', key('task', input.id), 'renew_every')
if interval then call('ZADD', key('renewals'), 'XX', 'LT', now + math.ceil(tonumber(interval) / 10), input.id) end
return 1
