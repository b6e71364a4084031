-- Reads the event that an owner's queue hands out next.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

local function first_event(owner)
  local item = call('LINDEX', mailbox('line', owner), 0)
  local space = string.find(item, ' ', 1, true)
  return string.sub(item, space + 1)
end
