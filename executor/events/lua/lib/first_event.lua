-- Reads the event that an owner's queue hands out next.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

local function first_event(owner)
  local head = call('LINDEX', mailbox('line', owner), 0)
  return string.sub(head, string.find(head, ' ', 1, true) + 1)
end
