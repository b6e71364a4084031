-- Deletes a chunk of a subscription's mailbox. With the last chunk, deletes the subscription.
-- Input: name.
-- Result: 1 if more is left, or 0.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua
--- @include events/lua/lib/tokens.lua

for _, zset in ipairs({'ready', 'taken'}) do
  for _, owner in ipairs(call('ZRANGE', mailbox(zset), 0, CHUNK * 10)) do
    call('UNLINK', mailbox('line', owner))
    call('ZREM', mailbox(zset), owner)
    forget_token(owner)
  end
end
if call('EXISTS', mailbox('ready'), mailbox('taken')) > 0 then return 1 end
call('UNLINK', mailbox(), mailbox('tokens'), mailbox('tries'), mailbox('dead'))
call('SREM', key('subscriptions'), input.name)
return 0
