-- Deletes the keys of the tree of ready Tasks.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/groups.lua
--- @include ledger/lua/lib/partitions.lua

local function forget_class(plan_id, route, branch)
  for group in string.gmatch(branch, '%S+') do call('UNLINK', key('plan', plan_id, 'aside', group)) end
  while branch ~= '' do
    call('UNLINK', branch_key(plan_id, FORWARD .. route, branch), branch_key(plan_id, UNDO .. route, branch))
    branch = parent_of(branch)
  end
end
