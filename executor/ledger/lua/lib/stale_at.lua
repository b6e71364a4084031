-- When a plan's checkpoints expire.
--- @include ledger/lua/lib/prelude.lua

-- The checkpoints that a plan's Tasks saved until then have expired.
local function stale_at(plan_id)
  local stored = call('HMGET', key('plan', plan_id), 'stale_at', 'stale_next')
  return tonumber(stored[2] and now >= tonumber(stored[2]) and stored[2] or stored[1] or 0)
end
