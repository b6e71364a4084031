-- Whether a Task is listed where its queue state says.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/group_tree.lua

-- Admission can find a ready Task if each prefix of its concurrency key is listed by its parent, up to the root or
-- up to a prefix that is parked.
local function is_in_tree(task)
  local prefix = task.concurrency_key
  if not call('ZSCORE', prefix_key(task.plan, task.partition, prefix), task.id) then return false end
  while prefix ~= '' do
    local group = string.match(prefix, '%S+$')
    local is_parked = call('ZSCORE', key('plan', task.plan, 'aside', group), task.partition .. '|' .. prefix)
    if is_parked then return true end
    if not call('ZSCORE', prefix_key(task.plan, task.partition, parent_of(prefix)), prefix) then return false end
    prefix = parent_of(prefix)
  end
  return true
end

local function is_in_sorted_set(task)
  local state = task.queue_state
  if state == 'ended' then return true end
  if state == 'blocked' and not call('ZSCORE', key('plan', task.plan, 'blocked'), task.id) then return false end
  if state == 'ready' and task.concurrency_key and not is_in_tree(task) then return false end
  if state == 'asleep' and call('SISMEMBER', key('plan', task.plan, 'asleep'), task.closure) == 0 then return false end
  -- A damaged queue state may name a key of any type.
  return call('TYPE', task.sorted_set).ok == 'zset' and call('ZSCORE', task.sorted_set, task.id)
end
