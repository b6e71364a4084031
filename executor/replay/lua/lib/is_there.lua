-- Whether a plan can be checked and repaired.
--- @include ledger/lua/lib/prelude.lua

-- A plan whose own record is lost is still there for a repair, as long as its history is.
local function is_there(id)
  local phase = call('HGET', key('plan', id), 'phase')
  return phase == 'live' or (not phase and call('EXISTS', key('plan', id, 'events')) == 1)
end
