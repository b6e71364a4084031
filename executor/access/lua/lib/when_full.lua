-- Lets a script write although Redis is full. People must still be able to sign in, and refusals must be recorded.
--- @include ledger/lua/lib/prelude.lua

-- A full Redis stops a script only at its first write, and always allows a delete. This key never exists.
local function go_on_when_full()
  call('DEL', key('nothing'))
end
