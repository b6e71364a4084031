-- Hands out the Tasks whose keys are due to be renewed, and sets their next turn.
-- One that does not hold its tenant is dropped. Its next commit, if there is one, brings it back.
-- Result: {ms until the next turn or -1, {{id, 1 if it is being undone, its renewals}, ...}}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/sorted_sets.lua

local taken = {}
for _, id in ipairs(due(key('renewals'), now)) do
  local task = load_task(id)
  if task and holder(task) == id then
    local stored = call('HMGET', task.key, 'renewals', 'renew_every')
    call('ZADD', key('renewals'), now + tonumber(stored[2]), id)
    taken[#taken + 1] = {id, task.direction == UNDO and 1 or 0, stored[1]}
  else
    call('ZREM', key('renewals'), id)
  end
end
local soonest = first(key('renewals'))
return {soonest and math.max(tonumber(call('ZSCORE', key('renewals'), soonest)) - now, 0) or -1, taken}
