-- Counts the Tasks in a plan's own sorted sets.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

-- Of the places that have a shelf for each plan.
local function sorted_set_sizes(id, queues)
  local sizes = {ready = 0, held = call('ZCARD', key('plan', id, 'held')), blocked = call('ZCARD', key('plan', id, 'blocked'))}
  for _, name in ipairs(queues) do
    for _, direction in ipairs({FORWARD, UNDO}) do
      sizes.ready = sizes.ready + call('ZCARD', key('plan', id, direction .. queue_prefix_of(name) .. 'ready'))
    end
  end
  return sizes
end
