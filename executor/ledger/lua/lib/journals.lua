-- A Task's journal is a list. A hash beside it has the positions of each topic's entries, and the large entries.
--- @include ledger/lua/lib/prelude.lua

-- A failover may have lost a large entry that was stored ahead of this script.
local function can_append(task_id, entry)
  return not entry.large or call('HEXISTS', key('journal', task_id, 'index'), entry.item) == 1
end

-- entry: item (the entry, or the field that holds it), topics, large.
local function append_to_journal(task_id, entry)
  local index, position = key('journal', task_id, 'index'), call('RPUSH', key('journal', task_id), entry.item) - 1
  local stored = call('HMGET', index, 'from', unpack(entry.topics))
  local fields = {'from', math.min(tonumber(stored[1] or position), position)}
  for number, topic in ipairs(entry.topics) do
    local listed, last = stored[number + 1] or '', ' ' .. string.format('%d', position)
    fields[#fields + 1] = topic
    fields[#fields + 1] = string.sub(listed, -#last) == last and listed or listed .. last
  end
  call('HSET', index, unpack(fields))
end
