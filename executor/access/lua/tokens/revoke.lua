-- Deletes a token.
-- Input: name, digest.
-- Result: none.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/tokens.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
-- A new token may have taken the name since the caller read the digest.
if call('HGET', by_name, input.name) == input.digest then call('HDEL', by_name, input.name) end
call('HDEL', by_digest, input.digest)
