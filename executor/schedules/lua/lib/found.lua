-- Builds the result of the scripts that read schedules.
--- @include ledger/lua/lib/prelude.lua
--- @include schedules/lua/lib/downtime.lua

-- Returns {now, since when a beat has been running or -1, next_in or -1, {{id, state}, ...}}.
-- An id that has no schedule is left out.
local function found(ids, next_in)
  local schedules = {}
  for _, id in ipairs(ids) do
    local state = call('HGET', key('schedule', id), 'state')
    if state then schedules[#schedules + 1] = {id, state} end
  end
  return {now, watched_since() or -1, next_in or -1, schedules}
end
