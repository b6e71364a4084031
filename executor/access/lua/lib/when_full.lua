-- Lets a script write although Redis is full. People must be able to sign in then too, and refusals must be on record.
--- @include ledger/lua/lib/prelude.lua

-- A Redis that is full lets a script go on once it has deleted. This key never exists.
local function go_on_when_full()
  call('DEL', key('nothing'))
end
