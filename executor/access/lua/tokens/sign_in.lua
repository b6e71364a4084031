-- Stores a dashboard session, which acts as a token until it expires.
-- Input: session (its digest), token (its digest), ttl (ms).
-- Result: none.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
call('SET', key('session', input.session), input.token, 'PX', input.ttl)
