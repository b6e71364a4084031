-- Creates a subscription unless it exists, and sets the types that it reads from now on.
-- Input: name, types (as JSON), heartbeats (whether the types include them), from_start (a new one begins with the
--   feed's oldest entry), keep (one that exists is left as it is).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

-- Returns the id and the number of the entry after which a new subscription reads.
local function start_position()
  local fed = tonumber(call('HGET', key('fleet'), 'fed') or 0)
  local newest = call('XREVRANGE', key('feed'), '+', '-', 'COUNT', 1)[1]
  if not newest then return '0-0', fed end
  if not input.from_start then return newest[1], fed end
  local _, fields = unpack(call('XRANGE', key('feed'), '-', '+', 'COUNT', 1)[1])
  -- The first field of every entry is its number.
  return '0-0', tonumber(fields[2]) - 1
end

local is_new = call('SADD', key('subscriptions'), input.name) == 1
if is_new then
  local entry, number = start_position()
  call('HSET', mailbox(), 'entry', entry, 'number', number, 'within', '0-0', 'heard', string.format('%d-0', now))
elseif input.keep then
  return 'ok'
end
call('HSET', mailbox(), 'types', input.types, 'heartbeats', input.heartbeats and 1 or 0)
return 'ok'
