-- Appends to a Task's journal, which is a list. A hash beside it is its index: it has the positions of each topic's
-- entries, and the entries that are too large for the list. See ledger/journals.py.
--- @include ledger/lua/lib/prelude.lua

-- A large entry is stored before the script that appends it, and a failover may have lost it meanwhile.
local function can_append(task_id, entry)
  return not entry.large or call('HEXISTS', key('journal', task_id, 'index'), entry.item) == 1
end

-- `entry` has item (the entry, or for a large one the index's field that contains it), topics and large.
local function append_to_journal(task_id, entry)
  local index = key('journal', task_id, 'index')
  local position = call('RPUSH', key('journal', task_id), entry.item) - 1
  local lists = call('HMGET', index, 'from', unpack(entry.topics))
  -- The entries before `from` were written by an earlier release, and are not indexed.
  local from = table.remove(lists, 1)
  local fields = {'from', math.min(tonumber(from or position), position)}
  local suffix = string.format(' %d', position)
  for number, topic in ipairs(entry.topics) do
    local positions = lists[number] or ''
    -- The position is listed already if this entry replaces the last one.
    if string.sub(positions, -#suffix) ~= suffix then positions = positions .. suffix end
    fields[#fields + 1] = topic
    fields[#fields + 1] = positions
  end
  call('HSET', index, unpack(fields))
end
