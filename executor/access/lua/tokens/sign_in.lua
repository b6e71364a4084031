-- Input: session and token (digests, both), ttl.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
call('SET', key('session', input.session), input.token, 'PX', input.ttl)
