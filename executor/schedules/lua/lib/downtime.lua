-- Whether a beat is running.
--- @include ledger/lua/lib/prelude.lua

-- With no word from any beat for this long, there has been downtime.
local DOWNTIME = 3000

-- Since when some beat has been running, or nil if none is.
local function watched_since()
  local stored = call('HMGET', key('beat'), 'seen', 'since')
  return stored[1] and now - tonumber(stored[1]) <= DOWNTIME and tonumber(stored[2]) or nil
end
