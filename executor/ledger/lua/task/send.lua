-- Sends the first message of each admitted Task's chain. A message that is sent twice fails its second claim.
-- Input: messages (see send_stage).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/celery.lua

for _, message in ipairs(input.messages) do send_stage(message) end
return 'ok'
