-- Renews the locks that are due, whether their Tasks run, wait or are paused.
-- Input: none.
-- Result: the ids of those Tasks.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/sorted_sets.lua

local ids = due(key('heartbeats'), now)
for _, id in ipairs(ids) do
  local task = load_task(id)
  if task and keep_lock(task) then
    call('ZADD', key('heartbeats'), now + config.heartbeat, id)
  else
    call('ZREM', key('heartbeats'), id)
  end
end
return ids
