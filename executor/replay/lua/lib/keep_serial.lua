-- Keeps serial numbers ahead of those that a restored plan brings.
--- @include ledger/lua/lib/prelude.lua

-- A plan from a server that was ahead must still come before whatever happens here from now on.
local function keep_serial_above(number)
  if tonumber(number or 0) > tonumber(call('HGET', key('fleet'), 'serial') or 0) then call('HSET', key('fleet'), 'serial', number) end
end
