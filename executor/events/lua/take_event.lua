-- Leases the next event to a consumer. If none is ready, asks the consumer to read more from the feed.
-- Input: name, token, lease (in milliseconds).
-- Result: {'event', owner, event, attempt}; or {'read', types, entry, number, within, heard, fed}, with the position
--   to read from and the number of the feed's last entry; or 'idle'; or 'gone', if the subscription was deleted.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include events/lua/lib/first_event.lua
--- @include events/lua/lib/mailbox.lua
--- @include events/lua/lib/post.lua
--- @include events/lua/lib/tokens.lua

-- The mailbox reads no more while it has this many events, or this many owners that are leased or backing off.
local MOST_EVENTS, MOST_TAKEN = 10000, 1000
-- A consumer that was asked to read has this long, before another is asked.
local READ_MILLIS = 3000

local types, entry, number, within, heard, waiting, reading_since, wants_heartbeats = unpack(call('HMGET', mailbox(),
  'types', 'entry', 'number', 'within', 'heard', 'waiting', 'reading', 'heartbeats'))
if not types then return 'gone' end

-- If this call was sent twice, its token has an event already.
local leased = call('HGET', mailbox('tokens'), '#' .. input.token)
if leased then return {'event', leased, first_event(leased), tonumber(call('HGET', mailbox('tries'), leased))} end

for _, expired in ipairs(due(mailbox('taken'), now)) do
  call('ZREM', mailbox('taken'), expired)
  forget_token(expired)
  make_ready(expired)
end

-- A disabled subscription hands out nothing. It goes on reading, so that its events do not fall off the feed.
local is_enabled = call('HEXISTS', mailbox(), 'disabled') == 0
local owner = is_enabled and first(mailbox('ready'))
if owner then
  call('ZREM', mailbox('ready'), owner)
  call('ZADD', mailbox('taken'), now + input.lease, owner)
  call('HSET', mailbox('tokens'), owner, input.token, '#' .. input.token, owner)
  return {'event', owner, first_event(owner), call('HINCRBY', mailbox('tries'), owner, 1)}
end

local function has_new_heartbeat()
  return wants_heartbeats == '1' and call('XRANGE', key('progress'), '(' .. heard, '+', 'COUNT', 1)[1]
end

if tonumber(waiting or 0) >= MOST_EVENTS or call('ZCARD', mailbox('taken')) >= MOST_TAKEN then return 'idle' end
if math.abs(now - tonumber(reading_since or 0)) < READ_MILLIS then return 'idle' end
local fed = tonumber(call('HGET', key('fleet'), 'fed') or 0)
if fed <= tonumber(number) and not has_new_heartbeat() then return 'idle' end
call('HSET', mailbox(), 'reading', now)
return {'read', types, entry, tonumber(number), within, heard, fed}
