-- Brings a Task's next turn forward, so that another worker can try. Input: id.
--- @include ledger/lua/lib/prelude.lua

local every = tonumber(call('HGET', key('task', input.id), 'renew_every') or '')
if every then call('ZADD', key('renewals'), 'XX', 'LT', now + math.ceil(every / 10), input.id) end
return 1
