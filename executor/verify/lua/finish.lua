-- Frees a tenant's slot, and stores its result if it has one. Of two workers' results, the first stays.
-- Input: id, plan_id, queue_name, item, slot; result and row (both optional).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include verify/lua/lib/keys.lua

call('ZREM', slots_key(input.plan_id), input.slot)
if input.result and call('ZREM', pending_key(input.id, input.queue_name), input.item) == 1 then
  call('HSET', key('verification', input.id, 'results'), string.match(input.item, '^%d+'), input.row)
  call('HINCRBY', key('verification', input.id), input.result, 1)
end
return 'ok'
