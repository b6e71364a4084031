-- Puts events in a mailbox.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

local function make_ready(owner)
  local item = call('LINDEX', mailbox('line', owner), 0)
  if not item then return end
  local number = tonumber(string.match(item, '^%d+'))
  call('ZADD', mailbox('ready'), number, owner)
end

local function post(owner, event)
  call('HINCRBY', mailbox(), 'waiting', 1)
  local number = call('HINCRBY', mailbox(), 'posted', 1)
  local length = call('RPUSH', mailbox('line', owner), string.format('%d ', number) .. event)
  -- An owner that had events before is ready or taken already.
  if length == 1 then make_ready(owner) end
end
