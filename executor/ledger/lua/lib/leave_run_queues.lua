-- Takes a plan out of every run queue.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/ranks.lua

local function leave_run_queues(plan)
  for _, partition in ipairs(partitions_of(plan)) do
    call('ZREM', key(partition .. 'admissible'), plan.id)
    call('ZREM', key(partition .. IN_STAGE), plan.id)
  end
  call('ZREM', key('paced'), plan.id)
end
