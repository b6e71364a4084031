-- Marks plans that may need advancing.
--- @include ledger/lua/lib/prelude.lua

-- Marks a plan for a look: it may be able to open a wave, begin its rollback, or end.
local marked_dirty = {}
local function mark_dirty(plan_id)
  call('HINCRBY', key('plan', plan_id), 'nudges', 1)
  call('ZADD', key('due'), now, plan_id)
  marked_dirty[plan_id] = true
end
