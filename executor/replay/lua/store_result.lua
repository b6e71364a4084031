-- Stores the Celery result of a restored plan, unless the plan has been reopened meanwhile.
-- Input: id, version (the one that the result describes), result_key, result.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/celery.lua

local version = tonumber(call('HGET', key('plan', input.id), 'version') or 0)
if version == input.version then store_result(input.result_key, input.result, config.projection_ttl) end
return 'ok'
