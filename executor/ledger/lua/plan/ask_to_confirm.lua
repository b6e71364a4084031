-- Asks the workers of some queues to confirm that a plan's writes are still there.
-- Input: id, asked ({queue name, confirmation} each), delay.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

for _, asked in ipairs(input.asked) do
  local queue_name, confirmation = unpack(asked)
  call('HSET', key('plan', input.id, 'confirmations'), queue_name, confirmation)
  call('ZADD', key(queue_prefix_of(queue_name) .. 'unconfirmed'), 'LT', now + input.delay, input.id)
end
return 'ok'
