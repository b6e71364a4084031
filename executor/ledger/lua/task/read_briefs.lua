-- Input: id, positions. Result: {tenant, queue, counters, place, cause} for each, as JSON: it is read faster.
--- @include ledger/lua/lib/prelude.lua

local rows = {}
for index, position in ipairs(input.positions) do
  local task = key('task', input.id .. '-' .. string.format('%d', position))
  rows[index] = call('HMGET', task, 'tenant', 'queue', 'counters', 'place', 'cause')
end
return cjson.encode(rows)
