-- Writes a chunk of the history or of the marks of a plan that is being restored. Entries keep their old ids.
-- Input: id, restorer, entries (each with id, events), marks (a map).
-- Result: 'ok', or 'outdated'.
--- @include ledger/lua/lib/prelude.lua
--- @include replay/lua/lib/guard.lua

if not may_write() then return 'outdated' end
local history = key('plan', input.id, 'events')
for _, entry in ipairs(input.entries) do
  local is_written = call('XRANGE', history, entry.id, entry.id)[1]
  if not is_written then call('XADD', history, entry.id, 'events', entry.events) end
end
for field, value in pairs(input.marks) do call('HSETNX', key('plan', input.id, 'marks'), field, value) end
return 'ok'
