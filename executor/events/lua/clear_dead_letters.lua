-- Removes dead letters of a subscription, and may queue their events again.
-- Input: name, letters (each with entry, owner, and event: the event to queue again, or false).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua
--- @include events/lua/lib/post.lua

for _, letter in ipairs(input.letters) do
  local was_there = call('XDEL', mailbox('dead'), letter.entry) == 1
  if was_there and letter.event then post(letter.owner, letter.event) end
end
return 'ok'
