-- Input: route, undo. Result: {unclaimed messages, the oldest one's age, {worker, concurrency, ...}}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua

local queue = input.undo and UNDO or queue_prefix_of(input.route)
local sent, age, workers = key(queue .. 'sent'), 0, {}
for rank = 0, LOWEST_RANK do
  local oldest = call('ZRANGEBYSCORE', sent, rank * RANK, (rank + 1) * RANK - 1, 'WITHSCORES', 'LIMIT', 0, 1)[2]
  if oldest then age = math.max(age, now - tonumber(oldest) % RANK) end
end
for _, name in ipairs(call('ZRANGEBYSCORE', key(queue .. 'workers'), now + 1, '+inf')) do
  workers[#workers + 1] = name
  workers[#workers + 1] = tonumber(call('HGET', key(queue .. 'workers', 'concurrency'), name) or 0)
end
return {call('ZCARD', sent), age, workers}
