-- Hands a consumer the next event; or, if none is ready, the job of reading more off the feed.
-- Input: name, token, lease. Result: 'gone', 'idle', {'event', owner, event, tries} or {'read', types, position...}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include events/lua/lib/first_event.lua
--- @include events/lua/lib/mailbox.lua
--- @include events/lua/lib/post.lua
--- @include events/lua/lib/tokens.lua

local OWNERS, EVENTS, READ_MILLIS = 1000, 10000, 3000
local stored = call('HMGET', mailbox(), 'types', 'entry', 'number', 'within', 'heard', 'waiting', 'reading', 'heartbeats')
if not stored[1] then return 'gone' end

local again = call('HGET', mailbox('tokens'), '#' .. input.token)
if again then return {'event', again, first_event(again), tonumber(call('HGET', mailbox('tries'), again))} end

for _, owner in ipairs(due(mailbox('taken'), now)) do
  call('ZREM', mailbox('taken'), owner)
  forget_token(owner)
  make_ready(owner)
end

-- A disabled subscription goes on reading, so that its events do not fall off the feed.
local owner = call('HEXISTS', mailbox(), 'disabled') == 0 and first(mailbox('ready'))
if owner then
  call('ZREM', mailbox('ready'), owner)
  call('ZADD', mailbox('taken'), now + input.lease, owner)
  call('HSET', mailbox('tokens'), owner, input.token, '#' .. input.token, owner)
  return {'event', owner, first_event(owner), call('HINCRBY', mailbox('tries'), owner, 1)}
end

if tonumber(stored[6] or 0) >= EVENTS or call('ZCARD', mailbox('taken')) >= OWNERS then return 'idle' end
if math.abs(now - tonumber(stored[7] or 0)) < READ_MILLIS then return 'idle' end
local fed = tonumber(call('HGET', key('fleet'), 'fed') or 0)
local news = fed > tonumber(stored[3]) or (stored[8] == '1' and call('XRANGE', key('progress'), '(' .. stored[5], '+', 'COUNT', 1)[1])
if not news then return 'idle' end
call('HSET', mailbox(), 'reading', now)
return {'read', stored[1], stored[2], tonumber(stored[3]), stored[4], stored[5], fed}
