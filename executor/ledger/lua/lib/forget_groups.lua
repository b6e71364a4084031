-- Deletes the keys of the tree of ready Tasks.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/partitions.lua

local function forget_concurrency_key(plan_id, queue_prefix, prefix)
  for group in string.gmatch(prefix, '%S+') do call('UNLINK', key('plan', plan_id, 'aside', group)) end
  while prefix ~= '' do
    call('UNLINK', prefix_key(plan_id, FORWARD .. queue_prefix, prefix), prefix_key(plan_id, UNDO .. queue_prefix, prefix))
    prefix = parent_of(prefix)
  end
end
