-- Hands out a plan that waits for its writes to be confirmed. If its worker dies, it is due again after a lease.
-- Input: route. Result: the plan's id, or nothing.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua

local asking = key(queue_prefix_of(input.route) .. 'unconfirmed')
local id = due(asking, now, 1)[1]
if not id then return {} end
if call('HGET', key('plan', id), 'phase') ~= 'live' then
  call('ZREM', asking, id)
  return {}
end
call('ZADD', asking, now + config.lease, id)
return {id}
