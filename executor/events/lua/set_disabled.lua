-- Disables a subscription, or enables it. Input: name, reason (none to enable it).
if call('EXISTS', mailbox()) == 0 then return 'gone' end
if input.reason then
  call('HSET', mailbox(), 'disabled', input.reason)
else
  call('HDEL', mailbox(), 'disabled')
end
return 'ok'
