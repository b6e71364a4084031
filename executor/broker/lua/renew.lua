-- Renews the leases of the requests that a worker has.
-- Input: ids.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/requests.lua
--- @include broker/lua/lib/when_full.lua

go_on_when_full()
for _, id in ipairs(input.ids) do call('ZADD', requests, 'XX', now + config.lease, id) end
return 'ok'
