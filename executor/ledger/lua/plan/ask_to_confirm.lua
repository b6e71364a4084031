-- Asks the workers of some queues to confirm a plan's writes. Input: id, asked ({route, confirmation} each), delay.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

for _, it in ipairs(input.asked) do
  call('HSET', key('plan', input.id, 'confirmations'), it[1], it[2])
  call('ZADD', key(route_of(it[1]) .. 'unconfirmed'), 'LT', now + input.delay, input.id)
end
return 'ok'
