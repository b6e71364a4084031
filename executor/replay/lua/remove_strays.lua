-- Goes through a chunk of one of a plan's sorted sets, and removes the Tasks that do not belong in it.
-- Ready Tasks that stay are added again, which also brings back the prefixes of concurrency keys that were parked.
-- Input: id, queue_state (ready, asleep, held or blocked), queue and undo (only for ready), closure (only for
--   asleep), start (the position to go on from).
-- Result: the position of the next chunk, or -1 after the last.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/asleep.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua

local is_ready = input.queue_state == 'ready'
local partition = ''
if is_ready then partition = (input.undo and UNDO or FORWARD) .. queue_prefix_of(input.queue) end
local zset = input.closure and sleepers_key(input.id, input.closure) or key('plan', input.id, partition .. input.queue_state)

local function belongs(task)
  if not task or task.plan ~= input.id or task.queue_state ~= input.queue_state then return false end
  return not (is_ready or input.closure) or task.sorted_set == zset
end

local ids = call('ZRANGE', zset, input.start, input.start + CHUNK - 1)
local next_start = input.start
for _, id in ipairs(ids) do
  local task = load_task(id)
  if belongs(task) then
    next_start = next_start + 1
    if is_ready then add_to_sorted_set(task, 'ready') end
  else
    call('ZREM', zset, id)
  end
end
if input.closure then forget_if_empty(input.id, input.closure) end
return #ids == CHUNK and next_start or -1
