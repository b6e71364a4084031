-- Whether a queue has a worker.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

local function served(queue)
  return call('ZCOUNT', key(queue .. 'workers'), now + 1, '+inf') > 0
end

-- Tasks that no worker would take must not take slots and tenants that others can use.
local function is_closed(lane)
  return string.find(lane, 'to:') and not served(queue_of(lane))
end
