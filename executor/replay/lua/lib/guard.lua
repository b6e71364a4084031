-- Guards the writes of a repair or a restore. It reads the script's input: id, and entry or restorer.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/last_entry.lua

-- A restore may write while its token, `restorer`, reserves the plan. Each write renews the reservation.
-- A repair may write while the plan's history still ends at `entry`.
local function may_write()
  local phase, restorer = unpack(call('HMGET', key('plan', input.id), 'phase', 'restorer'))
  if input.restorer then
    if restorer ~= input.restorer then return false end
    call('ZADD', key('sweeps'), now + config.lease, input.id)
    return true
  end
  if phase and phase ~= 'live' then return false end
  return last_entry(input.id) == input.entry
end
