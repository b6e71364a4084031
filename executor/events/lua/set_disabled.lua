-- Disables or enables a subscription.
-- Input: name, reason (absent to enable it).
-- Result: 'ok'; or 'gone', if the subscription has been deleted.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

if call('EXISTS', mailbox()) == 0 then return 'gone' end
if input.reason then
  call('HSET', mailbox(), 'disabled', input.reason)
else
  call('HDEL', mailbox(), 'disabled')
end
return 'ok'
