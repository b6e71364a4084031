-- Writes a plan as its events describe it. Fields that events do not tell are kept, or get a fallback if lost.
-- Input: id, entry or restorer (see guard.lua), fields and fallbacks (names and values), definition, first_tenant.
-- Result: 'ok', or 'outdated'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/serial.lua
--- @include replay/lua/lib/guard.lua
--- @include replay/lua/lib/keep_serial.lua

if not may_write() then return 'outdated' end
local plan = key('plan', input.id)
call('HSET', plan, unpack(input.fields))
call('SET', key('plan', input.id, 'change'), input.definition)
for index = 1, #input.fallbacks, 2 do call('HSETNX', plan, input.fallbacks[index], input.fallbacks[index + 1]) end
call('HSETNX', plan, 'phase', 'live')
-- These two numbers are also scores in indexes, from which they can be recovered.
call('HSETNX', plan, 'serial', call('ZSCORE', key('tenant', input.first_tenant), input.id .. '-0') or serial())
call('HSETNX', plan, 'order', call('ZSCORE', key('plans'), input.id) or serial())
keep_serial_above(call('HGET', plan, 'order'))
return 'ok'
