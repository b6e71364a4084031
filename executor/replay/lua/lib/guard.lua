-- Guards the writes of a repair or a restore.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/last_entry.lua

-- A restore writes while its plan is out of sight. A repair writes while the history is as it was read.
local function may_repair()
  local plan = key('plan', input.id)
  local phase, restorer = unpack(call('HMGET', plan, 'phase', 'restorer'))
  if not input.restorer then return (not phase or phase == 'live') and last_entry(input.id) == input.entry end
  if restorer ~= input.restorer then return false end
  call('ZADD', key('sweeps'), now + config.lease, input.id)
  return true
end
