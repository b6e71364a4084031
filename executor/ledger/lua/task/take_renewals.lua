-- Hands out the Tasks whose keys are due to be renewed, and sets the time of their next renewal.
-- A Task that does not hold its tenant is dropped. Its next commit, if there is one, brings it back.
-- Input: none.
-- Result: {ms until the next renewal or -1, {{task id, 1 if it is being undone, its renewals}, ...}}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua

local taken = {}
for _, id in ipairs(due(key('renewals'), now)) do
  local task, renewals, interval = load_task(id, 'renewals', 'renew_every')
  if task and holder(task) == id then
    call('ZADD', key('renewals'), now + tonumber(interval), id)
    taken[#taken + 1] = {id, task.direction == UNDO and 1 or 0, renewals}
  else
    call('ZREM', key('renewals'), id)
  end
end
local _, soonest = unpack(call('ZRANGE', key('renewals'), 0, 0, 'WITHSCORES'))
if not soonest then return {-1, taken} end
return {math.max(tonumber(soonest) - now, 0), taken}
