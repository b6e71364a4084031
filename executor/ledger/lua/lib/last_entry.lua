-- Reads where a plan's history ends.
--- @include ledger/lua/lib/prelude.lua

-- Returns the id of the last entry, or '0-0' if there is none.
local function last_entry(plan_id)
  local entry = call('XREVRANGE', key('plan', plan_id, 'events'), '+', '-', 'COUNT', 1)[1]
  return entry and entry[1] or '0-0'
end
