-- Files the events that were read between two positions on the feed, unless another consumer has.
-- Input: name, before and after (entry, number, within, heard), events ({owner, event} each), missed.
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
for _, event in ipairs(input.events) do post(event[1], event[2]) end
return 'ok'
