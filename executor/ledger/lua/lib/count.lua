-- Counters in a hash.
--- @include ledger/lua/lib/prelude.lua

-- Counters that reach zero are removed, so that their hash stays small.
local function count(hash, field, by)
  if call('HINCRBY', hash, field, by) == 0 then call('HDEL', hash, field) end
end
