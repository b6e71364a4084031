-- Whether a plan can be checked and repaired.
--- @include ledger/lua/lib/prelude.lua

-- A plan whose own hash has been lost can still be repaired, as long as its history is there.
local function is_there(id)
  local phase = call('HGET', key('plan', id), 'phase')
  if phase then return phase == 'live' end
  return call('EXISTS', key('plan', id, 'events')) == 1
end
