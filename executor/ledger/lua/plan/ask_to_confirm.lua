-- Asks the workers of some queues to confirm a plan's writes. Input: id, asked ({route, confirmation} each), delay.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

for _, asked in ipairs(input.asked) do
  call('HSET', key('plan', input.id, 'confirmations'), asked[1], asked[2])
  call('ZADD', key(queue_prefix_of(asked[1]) .. 'unconfirmed'), 'LT', now + input.delay, input.id)
end
return 'ok'
