-- The plan itself has put off these keys' expiries, so its undo must not take that for someone else's doing.
-- KEYS: the plan's marks. ARGV: the TTL in ms, then the keys.
for index = 2, #ARGV do
  local field = 'latest:' .. ARGV[index]
  local latest = tonumber(call('HGET', key, field) or '')
  if latest then call('HSET', key, field, math.max(latest, now + tonumber(ARGV[1]))) end
end
