-- Reads the state of one of the broker's queues.
-- Input: queue_name (empty for the usual queues), undo (for the rollback queue).
-- Result: {unclaimed messages, the oldest one's age in ms, {worker, its concurrency, ...}}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua

local queue = input.undo and UNDO or queue_prefix_of(input.queue_name)
local sent, age, workers = key(queue .. 'sent'), 0, {}
for rank = 0, LOWEST_RANK do
  local _, oldest = unpack(call('ZRANGEBYSCORE', sent, rank * RANK, (rank + 1) * RANK - 1, 'WITHSCORES', 'LIMIT', 0, 1))
  if oldest then age = math.max(age, now - tonumber(oldest) % RANK) end
end
for _, name in ipairs(call('ZRANGEBYSCORE', key(queue .. 'workers'), now + 1, '+inf')) do
  workers[#workers + 1] = name
  workers[#workers + 1] = tonumber(call('HGET', key(queue .. 'workers', 'concurrency'), name) or 0)
end
return {call('ZCARD', sent), age, workers}
