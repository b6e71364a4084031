-- Writes a chunk of a restored plan's history, under its old ids, or of its marks.
-- Input: id, restorer, entries ({id, events} each), marks (a map).
--- @include ledger/lua/lib/prelude.lua
--- @include replay/lua/lib/guard.lua

if not may_repair() then return 'outdated' end
local history = key('plan', input.id, 'events')
for _, entry in ipairs(input.entries) do
  if not call('XRANGE', history, entry[1], entry[1])[1] then call('XADD', history, entry[1], 'events', entry[2]) end
end
for field, value in pairs(input.marks) do call('HSETNX', key('plan', input.id, 'marks'), field, value) end
return 'ok'
