-- Reads where a plan's history ends.
--- @include ledger/lua/lib/prelude.lua

local function last_entry(plan_id)
  local found = call('XREVRANGE', key('plan', plan_id, 'events'), '+', '-', 'COUNT', 1)[1]
  return found and found[1] or '0-0'
end
