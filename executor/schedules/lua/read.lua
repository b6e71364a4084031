-- Reads schedules, all as of one moment.
-- Input: ids, or identities.
-- Result: see lib/found.lua.
--- @include ledger/lua/lib/prelude.lua
--- @include schedules/lua/lib/found.lua

local ids = input.ids or {}
for _, identity in ipairs(input.identities or {}) do
  local id = call('HGET', key('schedules', 'identities'), identity)
  if id then ids[#ids + 1] = id end
end
return found(ids)
