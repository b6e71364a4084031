-- Picks a plan to check, if no worker has for `every` ms. One that has not ended is as likely as all the others.
-- Input: every, chance (from 0 to 1). Result: nothing, or {id, how many Tasks it has}.
--- @include ledger/lua/lib/prelude.lua

if math.abs(now - tonumber(call('HGET', key('fleet'), 'checked') or 0)) < input.every then return {} end
call('HSET', key('fleet'), 'checked', now)
local at = math.floor(input.chance * 2 % 1 * call('ZCARD', key('plans')))
local id = input.chance < 0.5 and call('SRANDMEMBER', key('active')) or call('ZRANGE', key('plans'), at, at)[1]
return id and {id, tonumber(call('HGET', key('plan', id), 'stored') or 0)} or {}
