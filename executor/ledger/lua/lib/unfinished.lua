-- Sums over all plans, for quotas and metrics. Each plan notes what it has added, so that it can take that back.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua

local function add_to_sums(plan_id, by)
  if by == 0 then return end
  local stored = call('HMGET', key('plan', plan_id), 'submitter', 'weight')
  count(key('unfinished'), 'tasks', by)
  count(key('unfinished'), 'tasks:' .. (stored[1] or ''), by)
  count(key('unfinished'), 'bytes', by * tonumber(stored[2] or 1))
end

local function add_unfinished(plan_id, by)
  call('HINCRBY', key('plan', plan_id), 'unfinished', by)
  add_to_sums(plan_id, by)
end
