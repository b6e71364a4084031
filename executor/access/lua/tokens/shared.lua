local by_digest, by_name = key('tokens'), key('tokens', 'names')

-- A Redis that is full lets a script go on once it has deleted. People must be able to sign in then too.
call('DEL', key('tokens', 'nothing'))
