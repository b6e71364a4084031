-- The tokens' keys: one hash has the tokens by their digests, and the other has the digests by the tokens' names.
--- @include ledger/lua/lib/prelude.lua

local by_digest, by_name = key('tokens'), key('tokens', 'names')
