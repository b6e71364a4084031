-- Lets the requests that fetch tenants from a URL start in the order in which they came.
-- Input: id, has_room (whether the worker could start it now).
-- Result: 1 if it may start. Otherwise 0, and it is given back as if it had not been tried.
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/requests.lua

local ORDER_TTL, RETRY_FIRST_IN, RETRY_OTHERS_IN = 60000, 200, 3000
local fetching = key('requests', 'fetching')

-- Returns the request that has waited longest, and drops those ahead of it that have been answered.
local function first_waiting()
  local id = call('ZRANGE', fetching, 0, 0)[1]
  while id and not call('ZSCORE', requests, id) do
    call('ZREM', fetching, id)
    id = call('ZRANGE', fetching, 0, 0)[1]
  end
  return id
end

local _, last_score = unpack(call('ZRANGE', fetching, -1, -1, 'WITHSCORES'))
call('ZADD', fetching, 'NX', tonumber(last_score or 0) + 1, input.id)
call('PEXPIRE', fetching, ORDER_TTL)
local is_first = first_waiting() == input.id

if is_first and input.has_room then
  call('ZREM', fetching, input.id)
  local following = first_waiting()
  -- The next one becomes due now. If it has tries, a worker has it, and its score is the end of that lease.
  if following and call('HEXISTS', key('request', following), 'tries') == 0 then
    call('ZADD', requests, 'XX', now, following)
  end
  return 1
end

call('HDEL', key('request', input.id), 'tries', 'first_try')
call('ZADD', requests, 'XX', now + (is_first and RETRY_FIRST_IN or RETRY_OTHERS_IN), input.id)
return 0
