-- Adds entries to the journals of a plan that is being restored.
-- Input: id, restorer, entries (each with task_id, position, and prepared: what append_to_journal takes).
-- Result: 'ok', or 'outdated'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/journals.lua
--- @include replay/lua/lib/guard.lua

if not may_write() then return 'outdated' end
for _, entry in ipairs(input.entries) do
  local length = call('LLEN', key('journal', entry.task_id))
  -- A failover has lost an earlier entry, or the large value of this one.
  if length < entry.position or not can_append(entry.task_id, entry.prepared) then return 'outdated' end
  -- If the journal is longer, this script was sent twice.
  if length == entry.position then append_to_journal(entry.task_id, entry.prepared) end
end
return 'ok'
