-- Writes a plan as its events have it. What they do not tell is kept, or made up if it has been lost.
-- Input: id, entry or restorer, fields, change, fallbacks (names and values in turn), first_tenant.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/serial.lua
--- @include replay/lua/lib/guard.lua
--- @include replay/lua/lib/keep_serial.lua

if not may_repair() then return 'outdated' end
local plan = key('plan', input.id)
call('HSET', plan, unpack(input.fields))
call('SET', key('plan', input.id, 'change'), input.change)
for index = 1, #input.fallbacks, 2 do call('HSETNX', plan, input.fallbacks[index], input.fallbacks[index + 1]) end
call('HSETNX', plan, 'phase', 'live')
call('HSETNX', plan, 'serial', call('ZSCORE', key('tenant', input.first_tenant), input.id .. '-0') or serial())
call('HSETNX', plan, 'order', call('ZSCORE', key('plans'), input.id) or serial())
keep_serial_above(call('HGET', plan, 'order'))
return 'ok'
