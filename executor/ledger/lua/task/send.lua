-- Sends the first message of each admitted Task's chain. One that is sent twice fails its claim.
-- Input: messages (see send_stage).
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/celery.lua

for _, message in ipairs(input.messages) do send_stage(message) end
return 'ok'
