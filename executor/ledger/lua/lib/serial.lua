-- Serial numbers, which put plans and changes in order.
--- @include ledger/lua/lib/prelude.lua

-- Returns a number above all earlier ones.
-- It keeps up with the clock, so that a plan which is restored on another server still sorts by its time.
local function serial()
  local number = math.max(now, tonumber(call('HGET', key('fleet'), 'serial') or 0) + 1)
  call('HSET', key('fleet'), 'serial', number)
  return number
end
