-- Puts events in a mailbox.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

local function make_ready(owner)
  local head = call('LINDEX', mailbox('line', owner), 0)
  if head then call('ZADD', mailbox('ready'), tonumber(string.match(head, '^%d+')), owner) end
end

local function post(owner, event)
  call('HINCRBY', mailbox(), 'waiting', 1)
  local number = call('HINCRBY', mailbox(), 'posted', 1)
  if call('RPUSH', mailbox('line', owner), string.format('%d ', number) .. event) == 1 then make_ready(owner) end
end
