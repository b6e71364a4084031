-- Puts in the mailbox an event that is not on the feed. Its id is remembered for as long as an ended plan is kept.
-- Input: name, id, owner, event.
-- Result: 'ok'; 'repeat', if that id has been posted before; or 'gone', if the subscription does not exist.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua
--- @include events/lua/lib/post.lua

if call('EXISTS', mailbox()) == 0 then return 'gone' end
if not call('SET', mailbox('once', input.id), 1, 'NX', 'PX', config.projection_ttl) then return 'repeat' end
post(input.owner, input.event)
return 'ok'
