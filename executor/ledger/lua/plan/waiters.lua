-- Goes through a chunk of a plan's Tasks that queue for their tenants. Each leaves its queue, or takes the place
-- in it that the plan's priority earns.
-- Input: id, after (a position), leave. Result: the last position, or -1 if there was none.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/take_lock.lua

local ids = call('ZRANGEBYSCORE', key('plan', input.id, 'blocked'), '(' .. input.after, '+inf', 'LIMIT', 0, CHUNK)
local last = -1
for _, id in ipairs(ids) do
  local task = load_task(id)
  if not task then
    call('ZREM', key('plan', input.id, 'blocked'), id)
  elseif input.leave then
    move(task, 'ready')
  else
    call('ZADD', task.sorted_set, waiter_order(task, load_plan(input.id)), id)
  end
  last = tonumber(string.match(id, '%d+$'))
end
return last
