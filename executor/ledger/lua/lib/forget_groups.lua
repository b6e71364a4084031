-- Deletes the keys of the tree of ready Tasks, for a plan that is being swept.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/partitions.lua

-- Deletes the nodes on the way to one concurrency key, and what is parked for its groups. The root stays.
local function forget_concurrency_key(plan_id, queue_prefix, concurrency_key)
  for group in string.gmatch(concurrency_key, '%S+') do call('UNLINK', key('plan', plan_id, 'aside', group)) end
  local prefix = concurrency_key
  while prefix ~= '' do
    call('UNLINK', prefix_key(plan_id, FORWARD .. queue_prefix, prefix), prefix_key(plan_id, UNDO .. queue_prefix, prefix))
    prefix = parent_of(prefix)
  end
end
