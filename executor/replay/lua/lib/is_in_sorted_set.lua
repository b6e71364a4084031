-- Whether a Task is listed where its queue state says.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/groups.lua

local function is_in_tree(task)
  local branch = task.class
  if not call('ZSCORE', branch_key(task.plan, task.lane, branch), task.id) then return false end
  while branch ~= '' do
    local group = string.match(branch, '%S+$')
    if call('ZSCORE', key('plan', task.plan, 'aside', group), task.lane .. '|' .. branch) then return true end
    if not call('ZSCORE', branch_key(task.plan, task.lane, parent_of(branch)), branch) then return false end
    branch = parent_of(branch)
  end
  return true
end

local function is_shelved(task)
  if task.place == 'ended' then return true end
  if task.place == 'blocked' and not call('ZSCORE', key('plan', task.plan, 'blocked'), task.id) then return false end
  if task.place == 'ready' and task.class and not is_in_tree(task) then return false end
  return call('TYPE', task.shelf).ok == 'zset' and call('ZSCORE', task.shelf, task.id)
end
