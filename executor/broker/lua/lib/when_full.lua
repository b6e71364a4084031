-- Lets a script write although Redis is full.
--- @include ledger/lua/lib/prelude.lua
--- @include broker/lua/lib/requests.lua

-- A full Redis refuses a script only at its first write, and only if that write takes memory.
-- So this makes a first write that takes none, and changes nothing.
local function go_on_when_full()
  call('PERSIST', requests)
end
