-- Leases the call to a named Celery app that is most due.
-- Input: app.
-- Result: the attempt's id, the attempt, the version of its report, and the report. It is empty if no call is due.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/sorted_sets.lua

local calls = key('schedules', 'calls', input.app)
for _ = 1, CHUNK do
  local id = due(calls, now, 1)[1]
  if not id then break end
  local attempt, version, report = unpack(call('HMGET', key('schedules', 'call', id), 'attempt', 'version', 'report'))
  if attempt then
    call('ZADD', calls, now + config.lease, id)
    return {id, attempt, version, report}
  end
  call('ZREM', calls, id)
end
return {}
