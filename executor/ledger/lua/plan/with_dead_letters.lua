-- Finds the next plans that have dead letters, in the order of their ids.
-- Input: after, a plan's id or ''.
-- Result: {id, serial, moves, number of dead letters} for each, for at most a chunk of plans.
--- @include ledger/lua/lib/prelude.lua

local dead, found, after = key('dead'), {}, input.after
for index = 1, CHUNK do
  -- A Task's id is PLAN-POSITION, and '.' follows '-'. So PLAN. comes after all the Tasks of that plan.
  local task_id = call('ZRANGEBYLEX', dead, '(' .. after .. '.', '+', 'LIMIT', 0, 1)[1]
  if not task_id then break end
  local id = string.match(task_id, '^(.*)%-')
  local serial, moves = unpack(call('HMGET', key('plan', id), 'serial', 'moves'))
  local number = call('ZLEXCOUNT', dead, '(' .. id .. '-', '(' .. id .. '.')
  found[index] = {id, tonumber(serial) or 0, tonumber(moves) or 0, number}
  after = id
end
return found
