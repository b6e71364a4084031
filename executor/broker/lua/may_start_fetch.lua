-- Lets requests that read tenants from a URL start in the order in which they came.
-- Input: id, has_room (the worker could start it now).
-- Result: 1 if it may start. Otherwise it is given back as if it had not been tried.
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/requests.lua

local fetching = key('requests', 'fetching')

local function first()
  local id = call('ZRANGE', fetching, 0, 0)[1]
  while id and not call('ZSCORE', requests, id) do
    call('ZREM', fetching, id)
    id = call('ZRANGE', fetching, 0, 0)[1]
  end
  return id
end

local last = call('ZRANGE', fetching, -1, -1, 'WITHSCORES')[2]
call('ZADD', fetching, 'NX', (tonumber(last) or 0) + 1, input.id)
call('PEXPIRE', fetching, 60000)
local is_first = first() == input.id

if is_first and input.has_room then
  call('ZREM', fetching, input.id)
  local following = first()
  -- A request with tries is in a worker's hands, and its score is its lease.
  if following and call('HEXISTS', key('request', following), 'tries') == 0 then
    call('ZADD', requests, 'XX', now, following)
  end
  return 1
end

call('HDEL', key('request', input.id), 'tries', 'first_try')
call('ZADD', requests, 'XX', now + (is_first and 200 or 3000), input.id)
return 0
