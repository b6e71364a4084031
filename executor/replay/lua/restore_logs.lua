-- Puts back the logs of a plan that is being restored. Their Tasks have been written already.
-- Input: id, restorer, logs ({Task's id, pieces} for each; a piece is {start, label, text}).
-- Result: 'ok', or 'outdated'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/log_ranks.lua
--- @include ledger/lua/lib/logs.lua
--- @include replay/lua/lib/guard.lua

if not may_write() then return 'outdated' end
for _, log in ipairs(input.logs) do
  local task_id, pieces = unpack(log)
  for _, piece in ipairs(pieces) do add_piece(input.id, task_id, unpack(piece)) end
  local has_cause = call('HEXISTS', key('task', task_id), 'cause') == 1
  rank_log(input.id, task_id, has_cause and LOG_RANKS.needed or LOG_RANKS.spare)
end
return 'ok'
