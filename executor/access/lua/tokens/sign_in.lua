-- Input: session and token (digests, both), ttl.
call('SET', key('session', input.session), input.token, 'PX', input.ttl)
