-- A dirty plan may be able to open a wave, begin its rollback, or end. engine/advance.py finds out.
--- @include ledger/lua/lib/prelude.lua

-- The ids of the plans that this script has marked.
local marked_dirty = {}

local function mark_dirty(plan_id)
  call('HINCRBY', key('plan', plan_id), 'nudges', 1)
  call('ZADD', key('due'), now, plan_id)
  marked_dirty[plan_id] = true
end
