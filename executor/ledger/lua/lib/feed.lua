-- The feed is a stream of the recent events of all plans and schedules.
--- @include ledger/lua/lib/prelude.lua

-- Adds an entry with these names and values. Entries are numbered, so that a subscriber can tell how many it missed.
local function to_feed(...)
  local number = call('HINCRBY', key('fleet'), 'fed', 1)
  call('XADD', key('feed'), 'MAXLEN', '~', config.feed_length, '*', 'number', number, ...)
  call('PEXPIRE', key('feed'), config.projection_ttl)
end
