-- Stores an ended plan's Celery result, unless it has been reopened. Input: id, version, result_key, result.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/celery.lua

if tonumber(call('HGET', key('plan', input.id), 'version') or 0) == input.version then store_result(config.projection_ttl) end
return 'ok'
