-- Input: name, digest, token. Result: 1, or 0 if another token has the name.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/tokens.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
if (call('HGET', by_name, input.name) or input.digest) ~= input.digest then return 0 end
call('HSET', by_name, input.name, input.digest)
call('HSET', by_digest, input.digest, input.token)
return 1
