-- Stores what a look at a plan's writes has found, and marks the plan for a look. Input: id, route, confirmation.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/dirty.lua
--- @include ledger/lua/lib/partitions.lua

call('ZREM', key(queue_prefix_of(input.route) .. 'unconfirmed'), input.id)
if call('HGET', key('plan', input.id), 'phase') ~= 'live' then return 'ok' end
call('HSET', key('plan', input.id, 'confirmations'), input.route, input.confirmation)
mark_dirty(input.id)
return 'ok'
