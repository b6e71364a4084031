-- The tokens of consumers' leases. The hash `tokens` maps each owner to its token, and '#TOKEN' back to the owner.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

local function forget_token(owner)
  local token = call('HGET', mailbox('tokens'), owner)
  if token then call('HDEL', mailbox('tokens'), owner, '#' .. token) end
end
