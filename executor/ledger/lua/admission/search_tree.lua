-- Finds the next Task to start in a plan that has `max_concurrency_per`. See lib/group_tree.lua.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/rules/group.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/start_order.lua

-- Returns the id and the concurrency key of the first ready Task whose groups have room, or nothing.
-- If the tree needs tidying first, it does one step of that, and returns true as its third result.
local function search_tree(plan, partition)
  local parent = prefix_key(plan.id, partition, '')
  local prefix, listed_order =
    unpack(call('ZRANGEBYSCORE', parent, '-inf', limit_in(partition, plan), 'WITHSCORES', 'LIMIT', 0, 1))
  while prefix do
    local node = prefix_key(plan.id, partition, prefix)
    local child, order = unpack(call('ZRANGE', node, 0, 0, 'WITHSCORES'))
    if not child then
      call('ZREM', parent, prefix)
      return nil, nil, true
    end
    local full = full_group(plan.id, string.match(prefix, '%S+$'))
    if full then
      call('ZREM', parent, prefix)
      call('ZADD', key('plan', plan.id, 'aside', full), order, partition .. '|' .. prefix)
      return nil, nil, true
    end
    if tonumber(order) ~= tonumber(listed_order) then
      call('ZADD', parent, order, prefix)
      return nil, nil, true
    end
    -- A prefix has a colon, and a Task's id has none.
    if not string.find(child, ':', 1, true) then return child, prefix end
    parent, prefix, listed_order = node, child, order
  end
end
