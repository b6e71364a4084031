-- Adds entries to the journals of a plan that is being restored.
-- Input: id, restorer, entries ({Task id, position, what append_to_journal takes} each).
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/journals.lua
--- @include replay/lua/lib/guard.lua

if not may_repair() then return 'outdated' end
for _, given in ipairs(input.entries) do
  local task_id, position, entry = unpack(given)
  local length = call('LLEN', key('journal', task_id))
  -- A failover has lost an earlier entry. A longer journal means that this script was sent twice.
  if length < position or not can_append(task_id, entry) then return 'outdated' end
  if length == position then append_to_journal(task_id, entry) end
end
return 'ok'
