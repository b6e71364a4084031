-- Fixes which schedules a request is about. The first try's choice stands.
-- Input: id, applied (the key of what the request has done), chosen (JSON). Result: the choice that stands.
--- @include ledger/lua/lib/prelude.lua

if call('EXISTS', key('request', input.id)) == 1 then call('HSETNX', input.applied, 'chosen', input.chosen) end
return call('HGET', input.applied, 'chosen') or input.chosen
