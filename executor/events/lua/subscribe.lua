-- Makes a subscription unless it exists, and sets the types that it reads from now on.
-- Input: name, types (as JSON), heartbeats (whether it wants them), from_start, keep (it changes nothing that exists).
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

if call('SADD', key('subscriptions'), input.name) == 1 then
  local fed, entry = tonumber(call('HGET', key('fleet'), 'fed') or 0), '0-0'
  local last = call('XREVRANGE', key('feed'), '+', '-', 'COUNT', 1)[1]
  if last and input.from_start then
    fed = tonumber(call('XRANGE', key('feed'), '-', '+', 'COUNT', 1)[1][2][2]) - 1
  elseif last then
    entry = last[1]
  end
  call('HSET', mailbox(), 'entry', entry, 'number', fed, 'within', '0-0', 'heard', string.format('%d-0', now))
elseif input.keep then
  return 'ok'
end
call('HSET', mailbox(), 'types', input.types, 'heartbeats', input.heartbeats and 1 or 0)
return 'ok'
