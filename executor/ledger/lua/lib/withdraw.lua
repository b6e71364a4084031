-- Takes a plan out of every run queue.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/run_queue.lua

local function withdraw(plan)
  for _, lane in ipairs(lanes_of(plan)) do
    for _, line in ipairs({'admissible', IN_STAGE}) do call('ZREM', key(lane .. line), plan.id) end
  end
  call('ZREM', key('paced'), plan.id)
end
