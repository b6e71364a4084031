-- Stores an ended plan's Celery result, unless it has been reopened. Input: id, version, result_key, result.
if tonumber(call('HGET', key('plan', input.id), 'version') or 0) == input.version then store_result(config.projection_ttl) end
return 'ok'
