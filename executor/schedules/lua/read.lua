-- Reads schedules as of one moment.
-- Input: ids, or identities. Result: see `found`.
--- @include ledger/lua/lib/prelude.lua
--- @include schedules/lua/lib/found.lua

local ids = input.ids or {}
for _, identity in ipairs(input.identities or {}) do
  ids[#ids + 1] = call('HGET', key('schedules', 'identities'), identity) or nil
end
return found(ids)
