-- Reads a plan as of one moment. A script, because a Redis that is full refuses even reads inside MULTI.
-- Input: id. Result: nothing, or {numbers, state, scan, counts, places, {{cause, count, example}, ...}}.
local stored = call('HMGET', key('plan', input.id), 'phase', 'state', 'scan', 'moves', 'nudges', 'reach', 'last_end')
if stored[1] ~= 'live' then return {} end

local startable = call('ZCOUNT', key('plan', input.id, 'ready'), '-inf', '(' .. load_plan(input.id).limit)
  + call('ZCARD', key('plan', input.id, UNDO .. 'ready'))
local numbers = {
  now, stale_at(input.id), startable,
  call('ZCOUNT', key('workers'), now + 1, '+inf'), call('ZCOUNT', key(UNDO .. 'workers'), now + 1, '+inf'),
}
for index = 4, 7 do numbers[#numbers + 1] = tonumber(stored[index] or 0) end

local causes, counted = {}, call('HGETALL', key('plan', input.id, 'causes'))
for index = 1, #counted, 2 do
  local cause = counted[index]
  local member = call('ZRANGEBYLEX', key('plan', input.id, 'examples'), '[' .. cause, '+', 'LIMIT', 0, 1)[1]
  local task_id = input.id .. '-' .. string.format('%d', tonumber(string.sub(member, #cause + 1)))
  causes[#causes + 1] = {cause, counted[index + 1], call('HGET', key('task', task_id), 'example')}
end

return {
  numbers, stored[2], stored[3] or '',
  call('HGETALL', key('plan', input.id, 'counts')), call('HGETALL', key('plan', input.id, 'places')), causes,
}
