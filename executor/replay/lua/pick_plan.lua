-- Picks a plan to check for drift, unless any worker has picked one in the last `every` milliseconds.
-- Input: every, chance (a random number from 0 to 1).
-- Result: {id, how many Tasks it has}, or {}.
--- @include ledger/lua/lib/prelude.lua

local last_checked = tonumber(call('HGET', key('fleet'), 'checked') or 0)
if math.abs(now - last_checked) < input.every then return {} end
call('HSET', key('fleet'), 'checked', now)

-- Half of the picks are among the plans that have not ended, if there are any. The rest are among all plans.
local id = input.chance < 0.5 and call('SRANDMEMBER', key('active'))
if not id then
  -- Each half of `chance` is stretched over the whole range.
  local position = math.floor(input.chance * 2 % 1 * call('ZCARD', key('plans')))
  id = call('ZRANGE', key('plans'), position, position)[1]
end
if not id then return {} end
return {id, tonumber(call('HGET', key('plan', id), 'stored') or 0)}
