-- Stores the report on a call to a named Celery app.
-- Input: app, id, version (the one that was read), report, nonce (it identifies this write, in case it is sent twice),
--   ended, and maybe again_in (the milliseconds until the next look; the default is a lease).
-- Result: 1, or 0 if the report has changed meanwhile.
--- @include ledger/lua/lib/prelude.lua

local record, calls = key('schedules', 'call', input.id), key('schedules', 'calls', input.app)
local version, nonce = unpack(call('HMGET', record, 'version', 'nonce'))
if nonce == input.nonce then return 1 end
if tonumber(version) ~= input.version then return 0 end

call('HSET', record, 'version', input.version + 1, 'report', input.report, 'nonce', input.nonce)
if input.ended then
  call('ZREM', calls, input.id)
  call('HDEL', record, 'attempt')
  call('PEXPIRE', record, config.result_ttl)
else
  call('ZADD', calls, now + (input.again_in or config.lease), input.id)
  -- A task may run for long past its time-out.
  if call('PTTL', record) < config.result_ttl then call('PEXPIRE', record, config.result_ttl) end
end
return 1
