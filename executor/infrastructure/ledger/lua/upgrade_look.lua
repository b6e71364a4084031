-- Tells whether the ledger is of an earlier format. A plan or a worker of this release marks it as current.
-- Input: format. Result: 'current'; 'workers', if some of an earlier release are running; or else 'plans'.
if tonumber(call('HGET', key('fleet'), 'format') or 0) >= input.format then return 'current' end
if served(FORWARD) or served(UNDO) then return 'workers' end
for _, name in ipairs(call('SRANDMEMBER', key('queues'), CHUNK)) do
  if served(route_of(name)) then return 'workers' end
end
return call('EXISTS', key('plans'), key('sweeps')) > 0 and 'plans' or 'current'
