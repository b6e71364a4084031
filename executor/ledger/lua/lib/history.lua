-- Writes a plan's history, which is a stream. One entry contains the events of one change, as JSON.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/feed.lua

-- Returns the new entry's id.
local function to_history(plan_id, events)
  return call('XADD', key('plan', plan_id, 'events'), '*', 'events', events)
end

-- Adds events to the history and to the feed. Returns the history entry's id, or nil if there are no events.
local function record_events(plan_id, events)
  if not events then return nil end
  local entry = to_history(plan_id, events)
  local trace_id = call('HGET', key('plan', plan_id), 'trace_id') or ''
  to_feed('plan', plan_id, 'events', events, 'trace', trace_id, 'entry', entry)
  return entry
end
