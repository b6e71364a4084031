-- Puts in the mailbox the events that were read between two positions on the feed, and stores the new position.
-- Input: name, before and after (each with entry, number, within, heard), events (each with owner, event),
--   missed (how many changes had left the feed).
-- Result: 'ok'; or 'outdated', if another consumer has read them first.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua
--- @include events/lua/lib/post.lua

local fields = {'entry', 'number', 'within', 'heard'}
for _, field in ipairs(fields) do
  if call('HGET', mailbox(), field) ~= input.before[field] then return 'outdated' end
end
for _, field in ipairs(fields) do call('HSET', mailbox(), field, input.after[field]) end
call('HINCRBY', mailbox(), 'missed', input.missed)
call('HDEL', mailbox(), 'reading')
for _, item in ipairs(input.events) do post(item.owner, item.event) end
return 'ok'
