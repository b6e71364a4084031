-- Leases one request: a message on the control queue, or a kept request that is due.
-- Input: lists and wakeup (see wake), id (for a message that is new), new_first (which of the two to prefer).
-- Result: the request's id, or nil.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/requests.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include broker/lua/lib/requests.lua
--- @include broker/lua/lib/wake.lua

if call('EXISTS', key('request', input.id)) == 1 then return input.id end

local id, list = due(requests, now, 1)[1], first_with_messages(input.lists)
if list and (input.new_first or not id) then
  id = input.id
  -- It leaves the queue last, so a script that fails half-way loses nothing.
  keep_request(id, call('LINDEX', list, -1), now)
  call('RPOP', list)
end
if not id then return false end

call('HINCRBY', key('request', id), 'tries', 1)
call('HSETNX', key('request', id), 'first_try', now)
call('ZADD', requests, now + config.lease, id)
wake_a_worker(input.lists, input.wakeup)
return id
