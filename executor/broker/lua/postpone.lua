-- Gives back a request whose countdown has not ended, as if it had not been tried.
-- Input: id, delay (in milliseconds).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/requests.lua

call('HDEL', key('request', input.id), 'tries', 'first_try')
call('ZADD', requests, 'XX', now + input.delay, input.id)
return 'ok'
