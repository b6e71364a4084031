-- Stores a token, unless its name is taken.
-- Input: name, digest (of its secret), token (as JSON).
-- Result: 1, or 0 if another token has the name.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/tokens.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
-- If the name has this same digest, the script has been sent twice.
local existing = call('HGET', by_name, input.name)
if existing and existing ~= input.digest then return 0 end
call('HSET', by_name, input.name, input.digest)
call('HSET', by_digest, input.digest, input.token)
return 1
