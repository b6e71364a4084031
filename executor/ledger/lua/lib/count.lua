-- Counters in a hash.
--- @include ledger/lua/lib/prelude.lua

-- Adds to a counter. A counter that reaches zero is removed, so that its hash stays small.
local function count(hash, field, by)
  if call('HINCRBY', hash, field, by) == 0 then call('HDEL', hash, field) end
end
