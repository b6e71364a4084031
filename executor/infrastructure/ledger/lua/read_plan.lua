-- Reads a plan as of one moment. A script, because a Redis that is full refuses even reads inside MULTI.
-- Input: id. Result: {now, workers, {phase, state, moves, in_stage}, counts, places, causes, examples}.
local answer = {
  now,
  call('ZCOUNT', key('workers'), now + 1, '+inf'),
  call('HMGET', key('plan', input.id), 'phase', 'state', 'moves', 'in_stage'),
}
for _, part in ipairs({'counts', 'places', 'causes', 'examples'}) do
  answer[#answer + 1] = call('HGETALL', key('plan', input.id, part))
end
return answer
