-- Reads a Task that a sorted set lists.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua

-- Returns the Task. If its record is lost or puts it elsewhere, this removes it from the set and returns nil,
-- so that it does not delay the Tasks behind it.
local function load_from(zset, id)
  local task = load_task(id)
  if task and task.sorted_set == zset then return task end
  call('ZREM', zset, id)
  return nil
end
