-- Adds a chunk of schedules to new statistics, and puts these in place of the old once they are whole.
-- Meanwhile a save keeps them up for the schedules that have been counted.
-- Result: 1 if there is more to do.
--- @include ledger/lua/lib/prelude.lua
--- @include schedules/lua/lib/statistics.lua

local stats, recount = key('schedules', 'stats'), key('schedules', 'recount')
local after = call('HGET', key('fleet'), 'recounted') or '0'
local ids = call('ZRANGEBYSCORE', key('schedules', 'all'), '(' .. after, '+inf', 'LIMIT', 0, CHUNK)
for _, id in ipairs(ids) do
  local stored = call('HMGET', key('schedule', id), 'owners', 'counts')
  if stored[1] then gather(recount, stored[1], stored[2], 1) end
end
write_gathered()
if #ids == CHUNK then
  call('HSET', key('fleet'), 'recounted', call('ZSCORE', key('schedules', 'all'), ids[#ids]))
  return 1
end

call('UNLINK', stats)
if call('EXISTS', recount) == 1 then call('RENAME', recount, stats) end
call('HDEL', key('fleet'), 'recounted')
return 0
