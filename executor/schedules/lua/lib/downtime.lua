-- Whether a beat is running.
--- @include ledger/lua/lib/prelude.lua

-- If no beat has ticked for this many milliseconds, there has been downtime.
local DOWNTIME = 3000

-- Returns since when a beat has been running without downtime, or nil if none is running.
local function watched_since()
  local seen, since = unpack(call('HMGET', key('beat'), 'seen', 'since'))
  if not seen or now - tonumber(seen) > DOWNTIME then return nil end
  return tonumber(since)
end
