-- Hands out a plan that waits for its writes to be confirmed. If its worker dies, it is due again after a lease.
-- Input: queue_name.
-- Result: the plan's id, or nil.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua

local unconfirmed = key(queue_prefix_of(input.queue_name) .. 'unconfirmed')
local id = due(unconfirmed, now, 1)[1]
if not id then return false end
if call('HGET', key('plan', id), 'phase') ~= 'live' then
  call('ZREM', unconfirmed, id)
  return false
end
call('ZADD', unconfirmed, now + config.lease, id)
return id
