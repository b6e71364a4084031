-- Takes events off a subscription's dead letters. Input: name, letters ({entry, owner, event to post again or false} each).
--- @include ledger/lua/lib/prelude.lua
--- @include events/lua/lib/mailbox.lua
--- @include events/lua/lib/post.lua

for _, letter in ipairs(input.letters) do
  if call('XDEL', mailbox('dead'), letter[1]) == 1 and letter[3] then post(letter[2], letter[3]) end
end
return 'ok'
