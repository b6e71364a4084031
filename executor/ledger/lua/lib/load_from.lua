-- Reads a Task that a sorted set lists.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua

-- For a Task that was found on a shelf. If its record has been lost, it must not hold up those behind it.
local function load_from(zset, id)
  local task = load_task(id)
  if task and task.sorted_set == zset then return task end
  call('ZREM', zset, id)
end
