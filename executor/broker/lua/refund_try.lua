-- Takes back the count of a try that an outage has ended, because no worker was lost in it.
-- Input: id, nonce (identifies this call, in case it is sent twice).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/when_full.lua

local request = key('request', input.id)
local tries, last_nonce = unpack(call('HMGET', request, 'tries', 'excused'))
if not tries or last_nonce == input.nonce then return 'ok' end
go_on_when_full()
call('HSET', request, 'tries', math.max(tonumber(tries) - 1, 0), 'excused', input.nonce)
return 'ok'
