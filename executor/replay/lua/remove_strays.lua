-- Goes through a chunk of one of a plan's shelves, and takes off it whatever stands elsewhere.
-- Ready Tasks are filed again, which also brings back branches that had stepped aside.
-- Input: id, queue, undo, place, start (a rank). Result: the next rank, or -1.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua

local own = input.place == 'ready' and (input.undo and UNDO or FORWARD) .. queue_prefix_of(input.queue) or ''
local zset = key('plan', input.id, own .. input.place)
local ids, next_start = call('ZRANGE', zset, input.start, input.start + CHUNK - 1), input.start
for _, id in ipairs(ids) do
  local task = load_task(id)
  if task and task.plan == input.id and task.queue_state == input.place and (input.place ~= 'ready' or task.sorted_set == zset) then
    next_start = next_start + 1
    if input.place == 'ready' then add_to_sorted_set(task, 'ready') end
  else
    call('ZREM', zset, id)
  end
end
return #ids == CHUNK and next_start or -1
