-- The requests that have no answer, by when each is due for a worker. While one has it, that is the end of its lease.
--- @include ledger/lua/lib/prelude.lua

local requests = key('requests')
