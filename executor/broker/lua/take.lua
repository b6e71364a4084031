-- Leases one request: a new message on the control queue, or a kept request that is due.
-- Input: lists and wakeup (as for wake.lua), id (the id to give a new message), new_first (prefer a new message).
-- Result: the request's id, or nil if there is none.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/requests.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include broker/lua/lib/requests.lua
--- @include broker/lua/lib/wake.lua

-- This call was sent twice, and took a new message the first time.
if call('EXISTS', key('request', input.id)) == 1 then return input.id end

local id = due(requests, now, 1)[1]
local list = first_with_messages(input.lists)
if list and (input.new_first or not id) then
  id = input.id
  -- The message leaves the queue last, so a script that fails half-way loses nothing.
  keep_request(id, call('LINDEX', list, -1), now)
  call('RPOP', list)
end
if not id then return false end

call('HINCRBY', key('request', id), 'tries', 1)
call('HSETNX', key('request', id), 'first_try', now)
call('ZADD', requests, now + config.lease, id)
wake_a_worker(input.lists, input.wakeup)
return id
