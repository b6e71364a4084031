-- Stores a draft of a plan. It is swept away unless its submitter goes on to accept it.
-- Input: id, definition, keep_outputs, scheduled, fields (for the plan's hash), events, format.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/serial.lua

local hash = key('plan', input.id)
if call('EXISTS', hash) == 1 then return 'ok' end

call('HSET', hash, 'phase', 'draft', 'stored', 0, 'keep_outputs', input.keep_outputs, 'serial', serial(), unpack(input.fields))
if input.scheduled then call('HSET', hash, 'scheduled', 1) end
call('HSETNX', key('fleet'), 'format', input.format)
call('SET', key('plan', input.id, 'change'), input.definition)
call('ZADD', key('sweeps'), now + config.lease, input.id)
to_history(input.id, input.events)
return 'ok'
