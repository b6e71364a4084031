-- Records that a `renew` step has extended these keys. Without that, an undo would take the later expiry for
-- someone else's change, and leave it.
-- KEYS: the plan's marks (see write.lua).
-- ARGV: the new TTL in ms; then the keys that were renewed.
-- Result: none.
--- @include steps/redis_write/clock.lua

local marks, new_expiry = KEYS[1], now + tonumber(ARGV[1])

for index = 2, #ARGV do
  local field = 'latest:' .. ARGV[index]
  local latest = tonumber(call('HGET', marks, field) or '')
  -- The field exists only for a collection whose expiry the plan has changed.
  if latest then call('HSET', marks, field, math.max(latest, new_expiry)) end
end
