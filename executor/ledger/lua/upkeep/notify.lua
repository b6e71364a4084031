-- Records what belongs to no plan's history: a notice on the feed, metrics, or a refused submission.
-- Input, all optional: notice (id, events, trace), measures, refused (key and value).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/feed.lua
--- @include ledger/lua/lib/metrics.lua

-- If a refused plan is accepted later, its history shows this many of its latest refusals, for up to a day.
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
