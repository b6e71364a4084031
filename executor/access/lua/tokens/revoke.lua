-- Input: name, digest.
if call('HGET', by_name, input.name) == input.digest then call('HDEL', by_name, input.name) end
call('HDEL', by_digest, input.digest)
