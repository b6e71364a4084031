-- Counts the Tasks in a plan's own sorted sets.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/asleep.lua
--- @include ledger/lua/lib/partitions.lua

-- Returns the counts of the queue states that have no slot: ready, asleep, held and blocked.
local function sorted_set_sizes(id, queues)
  local ready = 0
  for _, name in ipairs(queues) do
    for _, direction in ipairs({FORWARD, UNDO}) do
      ready = ready + call('ZCARD', key('plan', id, direction .. queue_prefix_of(name) .. 'ready'))
    end
  end
  local asleep = 0
  for _, closure in ipairs(closures_with_sleepers(id)) do asleep = asleep + call('ZCARD', sleepers_key(id, closure)) end
  return {
    ready = ready,
    asleep = asleep,
    held = call('ZCARD', key('plan', id, 'held')),
    blocked = call('ZCARD', key('plan', id, 'blocked')),
  }
end
