-- Records which schedules a request is about, unless an earlier try has.
-- Input: id, applied (the key that records what the request has done), chosen (the ids, as JSON).
-- Result: the first choice that any try has made.
--- @include ledger/lua/lib/prelude.lua

-- A request that has been answered must not create its `applied` key again, which would never expire.
if call('EXISTS', key('request', input.id)) == 1 then call('HSETNX', input.applied, 'chosen', input.chosen) end
return call('HGET', input.applied, 'chosen') or input.chosen
