-- Reads the front of a partition's run queue.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/ranks.lua

-- Returns the id and the rank of the first plan whose rank is `rank` or a later one, or nil.
local function first_in_run_queue(partition, rank)
  local id, score =
    unpack(call('ZRANGEBYSCORE', key(partition .. 'admissible'), rank * RANK, '+inf', 'WITHSCORES', 'LIMIT', 0, 1))
  if not id then return nil end
  return id, math.floor(tonumber(score) / RANK)
end
