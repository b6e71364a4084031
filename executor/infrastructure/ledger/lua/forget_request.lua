-- Drops a request that has its answer.
-- Input: id.
call('ZREM', key('requests'), input.id)
call('UNLINK', key('request', input.id))
return 'ok'
