-- Tells which of a plan's checkpoints have expired.
--- @include ledger/lua/lib/prelude.lua

-- Returns a time. The checkpoints that the plan's Tasks saved until then have expired.
-- When a plan ends, `stale_next` is set to the time at which all of its checkpoints expire.
local function stale_at(plan_id)
  local earlier_expiry, next_expiry = unpack(call('HMGET', key('plan', plan_id), 'stale_at', 'stale_next'))
  if next_expiry and now >= tonumber(next_expiry) then return tonumber(next_expiry) end
  return tonumber(earlier_expiry or 0)
end
