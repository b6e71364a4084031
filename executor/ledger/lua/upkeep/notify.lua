-- Puts an event that is no part of any history on the feed, counts, or both.
-- Input, all optional: notice (id, events, plan), measures, refused (key and value, for the plan's later submission).
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/feed.lua
--- @include ledger/lua/lib/metrics.lua

local REFUSALS_KEPT, DAY = 20, 86400000
measure(input.measures)
if input.notice then to_feed('notice', input.notice.id, 'events', input.notice.events, 'trace', input.notice.trace) end
if input.refused then
  local list = key('refused', input.refused.key)
  call('RPUSH', list, input.refused.value)
  call('LTRIM', list, -REFUSALS_KEPT, -1)
  call('PEXPIRE', list, math.min(DAY, config.projection_ttl))
end
return 'ok'
