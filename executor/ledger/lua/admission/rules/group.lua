-- Throttle: a Task needs a slot in each of its groups under `max_concurrency_per`. See lib/group_tree.lua.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include ledger/lua/lib/start_order.lua

local GROUP_RULE = {kind = 'group'}

-- Returns the first of these groups that has used up its slots, if one has.
local function full_group(plan_id, groups)
  for group, cap in string.gmatch(groups or '', '((%d+):%S+)') do
    if tonumber(call('HGET', key('plan', plan_id, 'groups'), group) or 0) >= tonumber(cap) then return group end
  end
end

function GROUP_RULE.blocks(plan, partition, task)
  if not plan.grouped then return false end
  if task then return full_group(plan.id, task.concurrency_key) ~= nil end
  -- The Tasks of full groups are parked. If the tree lists none that may start, all of those are parked.
  return not due(prefix_key(plan.id, partition, ''), limit_in(partition, plan), 1)[1]
end
