-- Adds a chunk of schedules to new statistics. With the last chunk, these replace the old statistics.
-- Until then, save.lua keeps the new statistics up to date for the schedules that have been counted.
-- Input: none.
-- Result: 1 if more is left, or 0.
--- @include ledger/lua/lib/prelude.lua
--- @include schedules/lua/lib/statistics.lua

local stats, new_stats = key('schedules', 'stats'), key('schedules', 'recount')
local counted_until = call('HGET', key('fleet'), 'recounted') or '0'
local ids = call('ZRANGEBYSCORE', key('schedules', 'all'), '(' .. counted_until, '+inf', 'LIMIT', 0, CHUNK)
for _, id in ipairs(ids) do
  local owners, counts = unpack(call('HMGET', key('schedule', id), 'owners', 'counts'))
  if owners then gather(new_stats, owners, counts, 1) end
end
write_gathered()
if #ids == CHUNK then
  call('HSET', key('fleet'), 'recounted', call('ZSCORE', key('schedules', 'all'), ids[#ids]))
  return 1
end

call('UNLINK', stats)
if call('EXISTS', new_stats) == 1 then call('RENAME', new_stats, stats) end
call('HDEL', key('fleet'), 'recounted')
return 0
