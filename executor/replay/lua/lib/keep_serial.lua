-- Keeps the serial numbers ahead of those that a restored plan brings.
--- @include ledger/lua/lib/prelude.lua

-- The plan may come from a server whose clock was ahead. It must still come before whatever happens here next.
local function keep_serial_above(number)
  local current = tonumber(call('HGET', key('fleet'), 'serial') or 0)
  if tonumber(number or 0) > current then call('HSET', key('fleet'), 'serial', number) end
end
