-- Passes TaskProgress events to whoever follows. They are not history, and are kept for only a minute.
-- Input: batches ({plan id, events} each).
--- @include ledger/lua/lib/prelude.lua

local KEPT = 60000
for _, batch in ipairs(input.batches) do
  call('XADD', key('progress'), 'MINID', now - KEPT, '*', 'plan', batch[1], 'events', batch[2])
end
call('PEXPIRE', key('progress'), math.min(KEPT, config.projection_ttl))
return 'ok'
