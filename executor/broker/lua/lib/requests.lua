-- The sorted set of the requests that have no answer yet.
-- A score is the time from which a worker may take the request. While a worker has it, that is its lease's end.
--- @include ledger/lua/lib/prelude.lua

local requests = key('requests')
