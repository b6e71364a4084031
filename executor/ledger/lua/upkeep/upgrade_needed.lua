-- Tells whether the ledger has an earlier format. A plan or a worker of this release marks it as current.
-- Input: format.
-- Result: 'current'; 'workers', if workers or a beat of an earlier release are running; or 'plans', if only plans
--   of an earlier release are there.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/lib/partitions.lua

-- A running beat writes to the ledger several times in this many ms.
local BEAT_SILENCE = 3000

if tonumber(call('HGET', key('fleet'), 'format') or 0) >= input.format then return 'current' end
if has_worker(FORWARD) or has_worker(UNDO) then return 'workers' end
for _, name in ipairs(call('SRANDMEMBER', key('queues'), CHUNK)) do
  if has_worker(queue_prefix_of(name)) then return 'workers' end
end
if call('EXISTS', key('plans'), key('sweeps')) == 0 then return 'current' end
if now - tonumber(call('HGET', key('beat'), 'seen') or 0) <= BEAT_SILENCE then return 'workers' end
return 'plans'
