-- Removes entries from a Task's journal. See lib/journals.lua.
--- @include ledger/lua/lib/prelude.lua

local function drop_last_of_journal(task_id)
  local item = call('RPOP', key('journal', task_id))
  if item and string.sub(item, 1, 6) == 'large:' then call('HDEL', key('journal', task_id, 'index'), item) end
end

local function drop_journal(task_id)
  call('UNLINK', key('journal', task_id), key('journal', task_id, 'index'))
end
