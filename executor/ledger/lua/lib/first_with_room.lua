-- Searches the tree of ready Tasks.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/full_group.lua
--- @include ledger/lua/lib/groups.lua
--- @include ledger/lua/lib/start_order.lua

-- The first ready Task whose groups have room, and its class.
-- Or nil, and true if this has only tidied up and is to be called again.
local function first_with_room(plan, lane)
  local parent = branch_key(plan.id, lane, '')
  local found = call('ZRANGEBYSCORE', parent, '-inf', limit_in(lane, plan), 'WITHSCORES', 'LIMIT', 0, 1)
  while found[1] do
    local branch = found[1]
    local own = branch_key(plan.id, lane, branch)
    local head = call('ZRANGE', own, 0, 0, 'WITHSCORES')
    local full = head[1] and full_group(plan.id, string.match(branch, '%S+$'))
    if not head[1] or full then
      call('ZREM', parent, branch)
      if full then call('ZADD', key('plan', plan.id, 'aside', full), head[2], lane .. '|' .. branch) end
      return nil, true
    end
    if tonumber(head[2]) ~= tonumber(found[2]) then
      call('ZADD', parent, head[2], branch)
      return nil, true
    end
    if not string.find(head[1], ':', 1, true) then return head[1], branch end
    parent, found = own, head
  end
end
