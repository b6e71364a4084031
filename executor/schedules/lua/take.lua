-- Returns a batch of schedules whose executions are due for a poll. A beat first gets those that are due to fire.
-- Polls are leased, but firings are not. So a beat that dies with a batch delays no firing.
-- Input: firing (whether the caller is a beat).
-- Result: see lib/found.lua. `next_in` is the number of milliseconds until the earliest firing.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include schedules/lua/lib/downtime.lua
--- @include schedules/lua/lib/found.lua

local BATCH, POLL_LEASE = 100, 2000
local firings, polls = key('schedules', 'firings'), key('schedules', 'looks')
local ids, taken = {}, {}

if input.firing then
  call('HSET', key('beat'), 'since', watched_since() or now, 'seen', now)
  -- The fraction of a score is the schedule's priority, so all scores below now + 1 are due.
  ids = due(firings, string.format('(%d', now + 1), BATCH)
  for _, id in ipairs(ids) do taken[id] = true end
end
if #ids < BATCH then
  for _, id in ipairs(due(polls, now, BATCH - #ids)) do
    call('ZADD', polls, now + POLL_LEASE, id)
    if not taken[id] then ids[#ids + 1] = id end
  end
end

for _, id in ipairs(ids) do
  -- Someone has deleted this schedule's key by hand. Enough such ids would fill every batch, and nothing would fire.
  if call('HEXISTS', key('schedule', id), 'state') == 0 then
    call('ZREM', firings, id)
    call('ZREM', polls, id)
  end
end

local _, earliest = unpack(call('ZRANGE', firings, 0, 0, 'WITHSCORES'))
local next_in = earliest and math.max(math.floor(tonumber(earliest)) - now, 0)
return found(ids, next_in)
