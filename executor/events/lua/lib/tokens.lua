-- The tokens of consumers' leases.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

-- `tokens` has each lease's token by its owner, and the other way round.
local function forget_token(owner)
  local token = call('HGET', mailbox('tokens'), owner)
  if token then call('HDEL', mailbox('tokens'), owner, '#' .. token) end
end
