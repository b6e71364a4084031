-- Adds to the metrics, for work that writes nothing else to the ledger.
-- Input: measures (see measure).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/metrics.lua

measure(input.measures)
return 'ok'
