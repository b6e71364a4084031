-- Writes a plan's history.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/feed.lua

-- One entry holds the events of one change.
local function to_history(plan_id, events)
  return call('XADD', key('plan', plan_id, 'events'), '*', 'events', events)
end

local function record_events(plan_id, events)
  if not events then return end
  local entry, trace = to_history(plan_id, events), call('HGET', key('plan', plan_id), 'trace_id') or ''
  to_feed('plan', plan_id, 'events', events, 'trace', trace, 'entry', entry)
  return entry
end
