-- Passes TaskProgress events to subscribers. They are no part of any history, and are kept for only a minute.
-- Input: batches ({plan id, events} each).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua

local RETENTION = 60000

for _, batch in ipairs(input.batches) do
  local plan_id, events = unpack(batch)
  call('XADD', key('progress'), 'MINID', now - RETENTION, '*', 'plan', plan_id, 'events', events)
end
call('PEXPIRE', key('progress'), math.min(RETENTION, config.projection_ttl))
return 'ok'
