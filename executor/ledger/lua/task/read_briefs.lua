-- Reads a few fields of many Tasks of one plan.
-- Input: id, positions.
-- Result: {tenant, queue name, counters, queue state, cause} for each, as one JSON text, which Python reads faster.
--- @include ledger/lua/lib/prelude.lua

local rows = {}
for index, position in ipairs(input.positions) do
  local hash = key('task', string.format('%s-%d', input.id, position))
  rows[index] = call('HMGET', hash, 'tenant', 'queue', 'counters', 'place', 'cause')
end
return cjson.encode(rows)
