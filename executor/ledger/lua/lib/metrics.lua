-- Adds to the counters that Prometheus reads.
--- @include ledger/lua/lib/prelude.lua

-- `measures` maps each series to its increase. It may be nil.
local function measure(measures)
  for series, by in pairs(measures or {}) do call('HINCRBY', key('metrics'), series, by) end
end
