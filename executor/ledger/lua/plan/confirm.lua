-- Stores what a check of a plan's writes has found, and marks the plan dirty.
-- Input: id, queue_name, confirmation.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/partitions.lua

call('ZREM', key(queue_prefix_of(input.queue_name) .. 'unconfirmed'), input.id)
if call('HGET', key('plan', input.id), 'phase') ~= 'live' then return 'ok' end
call('HSET', key('plan', input.id, 'confirmations'), input.queue_name, input.confirmation)
mark_dirty(input.id)
return 'ok'
