-- Reads the lowest members of a sorted set.
--- @include ledger/lua/lib/prelude.lua

-- Returns the members whose score is at most `time`: `limit` of them, or else a chunk.
local function due(zset, time, limit)
  return call('ZRANGEBYSCORE', zset, '-inf', time, 'LIMIT', 0, limit or CHUNK)
end

local function first(zset)
  return call('ZRANGE', zset, 0, 0)[1]
end
