-- Offers a stored verification to the workers of one queue.
-- Input: id, queue_name, lifetime (in ms).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include verify/lua/lib/keys.lua

local offered = key('verifications', input.queue_name)
call('ZADD', offered, now, input.id)
keep_for(offered, input.lifetime)
return 'ok'
