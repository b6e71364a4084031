-- Records what a consumer reports about the event that it has leased.
-- Input: name, owner, token, outcome (renewed, returned, retried, delivered or dead), delay (the new lease, or the
--   wait before the event comes again). If the outcome is dead: letter, and kept (how many dead letters to keep).
-- Result: 'ok'; or 'lost', if the lease has expired and been taken back.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/metrics.lua
--- @include events/lua/lib/mailbox.lua
--- @include events/lua/lib/post.lua
--- @include events/lua/lib/tokens.lua

local owner, outcome = input.owner, input.outcome
if call('HGET', mailbox('tokens'), owner) ~= input.token then return 'lost' end

if outcome == 'delivered' or outcome == 'dead' then
  if input.letter then
    call('XADD', mailbox('dead'), 'MAXLEN', input.kept, '*', 'owner', owner, 'letter', input.letter)
  end
  call('LPOP', mailbox('line', owner))
  call('HINCRBY', mailbox(), 'waiting', -1)
  call('HDEL', mailbox('tries'), owner)
  call('ZREM', mailbox('taken'), owner)
  make_ready(owner)
else
  call('ZADD', mailbox('taken'), now + input.delay, owner)
end
if outcome == 'renewed' then return 'ok' end

forget_token(owner)
if outcome == 'returned' then
  count(mailbox('tries'), owner, -1)
else
  call('HINCRBY', mailbox(), outcome, 1)
  measure({['deliveries:' .. outcome] = 1})
end
return 'ok'
