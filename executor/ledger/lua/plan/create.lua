-- Stores a draft, which is swept away unless its submitter goes on and accepts it.
-- Input: id, change, keep_outputs, fields (for the plan's hash), events, format.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/serial.lua

local plan = key('plan', input.id)
if call('EXISTS', plan) == 1 then return 'ok' end

call('HSET', plan, 'phase', 'draft', 'stored', 0, 'keep_outputs', input.keep_outputs, 'serial', serial(), unpack(input.fields))
call('HSETNX', key('fleet'), 'format', input.format)
call('SET', key('plan', input.id, 'change'), input.change)
call('ZADD', key('sweeps'), now + config.lease, input.id)
to_history(input.id, input.events)
return 'ok'
