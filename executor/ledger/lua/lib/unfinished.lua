-- Sums of the unfinished Tasks of all plans, for quotas and metrics.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua

local function add_to_sums(plan_id, by)
  if by == 0 then return end
  local submitter, weight = unpack(call('HMGET', key('plan', plan_id), 'submitter', 'weight'))
  count(key('unfinished'), 'tasks', by)
  count(key('unfinished'), 'tasks:' .. (submitter or ''), by)
  count(key('unfinished'), 'bytes', by * tonumber(weight or 1))
end

-- The plan notes what it has added to the sums, so that it can take that back.
local function add_unfinished(plan_id, by)
  call('HINCRBY', key('plan', plan_id), 'unfinished', by)
  add_to_sums(plan_id, by)
end
