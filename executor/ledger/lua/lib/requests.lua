-- Requests on the control queue. broker/lua/ has the scripts that work through them.
--- @include ledger/lua/lib/prelude.lua

-- Keeps a request's Celery message until it has its result. A worker may take it from `due_at` on.
local function keep_request(id, message, due_at)
  call('HSET', key('request', id), 'message', message)
  call('ZADD', key('requests'), due_at, id)
end
