-- Goes through a chunk of a plan's blocked Tasks. With `leave`, each stops waiting for its tenant and becomes ready.
-- Otherwise each takes the position among its tenant's waiters that the plan's priority now gives it.
-- Input: id, after (a position), leave.
-- Result: the position of the chunk's last Task, or nil if there was none.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/take_lock.lua

local blocked, last = key('plan', input.id, 'blocked'), false
for _, id in ipairs(call('ZRANGEBYSCORE', blocked, '(' .. input.after, '+inf', 'LIMIT', 0, CHUNK)) do
  local task = load_task(id)
  if not task then
    call('ZREM', blocked, id)
  elseif input.leave then
    move(task, 'ready')
  else
    call('ZADD', task.sorted_set, waiter_order(task, load_plan(input.id)), id)
  end
  last = tonumber(string.match(id, '%d+$'))
end
return last
