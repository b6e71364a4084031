-- Hands out the schedules whose executions are due for a look; to a beat, first those that are due to fire.
-- Those that are due to fire are not set aside, so a beat that dies with them delays no other.
-- Input: firing. Result: see `found`.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include schedules/lua/lib/downtime.lua
--- @include schedules/lua/lib/found.lua

local BATCH, POLL_LEASE = 100, 2000
local firings, polls = key('schedules', 'firings'), key('schedules', 'looks')
local ids, taken = {}, {}

if input.firing then
  call('HSET', key('beat'), 'since', watched_since() or now, 'seen', now)
  -- A score's fraction is its schedule's priority.
  ids = due(firings, string.format('(%d', now + 1), BATCH)
  for _, id in ipairs(ids) do taken[id] = true end
end
for _, id in ipairs(#ids < BATCH and due(polls, now, BATCH - #ids) or {}) do
  call('ZADD', polls, now + POLL_LEASE, id)
  if not taken[id] then ids[#ids + 1] = id end
end

for _, id in ipairs(ids) do
  -- Someone has deleted its key by hand. A batch of these would keep the others from their turn.
  if call('HEXISTS', key('schedule', id), 'state') == 0 then
    call('ZREM', firings, id)
    call('ZREM', polls, id)
  end
end

local soonest = first(firings)
return found(ids, soonest and math.max(math.floor(tonumber(call('ZSCORE', firings, soonest))) - now, 0))
