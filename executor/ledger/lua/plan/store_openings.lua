-- Stores the coming openings of a plan's windows. See admission/rules/window.lua.
-- Input: id, fields (names and values: each window's openings by its number, and `until`, the time that they reach).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/alarms.lua

if call('HGET', key('plan', input.id), 'phase') ~= 'live' then return 'ok' end
call('HSET', key('plan', input.id, 'openings'), unpack(input.fields))
set_alarm(input.id, now)
return 'ok'
