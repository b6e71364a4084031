-- Disables a subscription, or enables it. Input: name, reason (none to enable it).
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua

if call('EXISTS', mailbox()) == 0 then return 'gone' end
if input.reason then
  call('HSET', mailbox(), 'disabled', input.reason)
else
  call('HDEL', mailbox(), 'disabled')
end
return 'ok'
