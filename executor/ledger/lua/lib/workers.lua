-- Whether a queue has a worker.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

local function has_worker(queue)
  return call('ZCOUNT', key(queue .. 'workers'), now + 1, '+inf') > 0
end

-- Tasks that no worker would take must not take slots and tenants that others can use.
local function is_closed(partition)
  return string.find(partition, 'to:') and not has_worker(queue_of(partition))
end
