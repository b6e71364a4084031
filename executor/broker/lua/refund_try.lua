-- Takes back the count of a try that an outage has cut short: its worker was not lost.
-- Input: id, nonce (by which to know this call if it is sent twice).
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/when_full.lua

local request = key('request', input.id)
local tries, excused = unpack(call('HMGET', request, 'tries', 'excused'))
if not tries or excused == input.nonce then return 'ok' end
go_on_when_full()
call('HSET', request, 'tries', math.max(tonumber(tries) - 1, 0), 'excused', input.nonce)
return 'ok'
