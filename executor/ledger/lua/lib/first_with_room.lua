-- Searches the tree of ready Tasks.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/full_group.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/start_order.lua

-- The first ready Task whose groups have room, and its class.
-- Or nil, and true if this has only tidied up and is to be called again.
local function first_with_room(plan, partition)
  local parent = prefix_key(plan.id, partition, '')
  local found = call('ZRANGEBYSCORE', parent, '-inf', limit_in(partition, plan), 'WITHSCORES', 'LIMIT', 0, 1)
  while found[1] do
    local prefix = found[1]
    local own = prefix_key(plan.id, partition, prefix)
    local head = call('ZRANGE', own, 0, 0, 'WITHSCORES')
    local full = head[1] and full_group(plan.id, string.match(prefix, '%S+$'))
    if not head[1] or full then
      call('ZREM', parent, prefix)
      if full then call('ZADD', key('plan', plan.id, 'aside', full), head[2], partition .. '|' .. prefix) end
      return nil, true
    end
    if tonumber(head[2]) ~= tonumber(found[2]) then
      call('ZADD', parent, head[2], prefix)
      return nil, true
    end
    if not string.find(head[1], ':', 1, true) then return head[1], prefix end
    parent, found = own, head
  end
end
