-- Renews the leases of the requests that a worker has.
-- Input: ids.
go_on_when_full()
for _, id in ipairs(input.ids) do call('ZADD', requests, 'XX', now + config.lease, id) end
return 'ok'
