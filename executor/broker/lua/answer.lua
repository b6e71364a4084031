-- Stores a request's Celery result, and forgets the request. Only the first answer counts.
-- Input: id, succeeded, applied (the key that records what the request has done), result_key,
--   result (absent if the sender wants none).
-- Result: nil. If the request failed after it had made a plan, nothing is written, and this is the plan's id.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/celery.lua
--- @include broker/lua/lib/requests.lua
--- @include broker/lua/lib/when_full.lua

local request = key('request', input.id)
if call('EXISTS', request) == 0 then return false end
if not input.succeeded and input.applied then
  local plan_id = call('HGET', input.applied, 'plan')
  if plan_id then return plan_id end
end
go_on_when_full()

-- As in Celery, a success is never overwritten.
local function has_succeeded()
  local readable, stored = pcall(cjson.decode, call('GET', input.result_key) or '{}')
  return readable and type(stored) == 'table' and stored.status == 'SUCCESS'
end

if input.result and not has_succeeded() then store_result(input.result_key, input.result, config.result_ttl) end
-- After a failure the sender may try again under the same id, and that must start afresh.
if input.applied then call('PEXPIRE', input.applied, input.succeeded and config.result_ttl or 0) end
call('ZREM', requests, input.id)
call('UNLINK', request)
return false
