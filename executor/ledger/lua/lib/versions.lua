-- The record of a tenant's versions of one plan name, and its indexes. versions/record.py reads it.
--
-- A record has an entry for each Task whose change is still in effect, in the order of those changes. So a rollback
-- takes the tenant back to the entry below, even if that entry's plan has gone.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua

-- An entry is a list, because a fleet has many. A version that a person recorded has no Task.
local TASK, VERSION, STANDING, ORDER = 1, 2, 3, 4
local MOST_ENTRIES = 10
-- No name, version or tenant's id contains this byte.
local SEPARATOR = '\31'

local function new_entry(task_id, version, standing, order, at, queue_name, submitter)
  return {task_id, version, standing, order, at, queue_name, submitter}
end

-- Returns the record's state, the index of the entry whose version the tenant has, and the index of an entry that
-- it has only in part. An index is 0 if there is no such entry.
local function summarize(entries)
  local reached, changing = 0, 0
  for index, entry in ipairs(entries) do
    if entry[STANDING] == 'reached' then reached = index end
    if entry[STANDING] == 'changing' then changing = index end
  end
  if changing > 0 then return 'changing', reached, changing end
  if reached < #entries then return 'partial', reached, #entries end
  return 'current', reached, 0
end

-- Returns the name under which the record is counted and listed, or nil if it is empty.
local function group_of(entries)
  if not entries[1] then return nil end
  local state, reached = summarize(entries)
  return (reached > 0 and entries[reached][VERSION] or '') .. SEPARATOR .. state
end

-- Returns the entries, and the group that `save_record` needs.
local function load_record(name, tenant)
  local text = call('HGET', key('versions', 'records', name), tenant)
  local entries = text and cjson.decode(text).value[4] or {}
  return entries, group_of(entries)
end

-- A plan that is run again and again must not push out the version before it, so its repeats go first.
local function drop_least_useful(entries)
  for index = 2, #entries - 2 do
    local entry, below = entries[index], entries[index - 1]
    if entry[VERSION] == below[VERSION] and entry[STANDING] == below[STANDING] and entry[STANDING] ~= 'changing' then
      return table.remove(entries, index)
    end
  end
  table.remove(entries, 1)
end

local function insert_entry(entries, entry)
  local index = #entries + 1
  while index > 1 and entries[index - 1][ORDER] > entry[ORDER] do index = index - 1 end
  table.insert(entries, index, entry)
  if #entries > MOST_ENTRIES then drop_least_useful(entries) end
end

-- Returns the entry, if there was one.
local function remove_entry(entries, task_id)
  for index, entry in ipairs(entries) do
    if entry[TASK] == task_id then return table.remove(entries, index) end
  end
end

local function save_record(name, tenant, entries, old_group)
  local group, records, listed = group_of(entries), key('versions', 'records', name), key('versions', 'groups', name)
  if group then
    local state, reached, unfinished = summarize(entries)
    call('HSET', records, tenant, '{"format":2,"value":' .. cjson.encode({state, reached, unfinished, entries}) .. '}')
  else
    call('HDEL', records, tenant)
  end
  if group == old_group then return end
  if old_group then
    call('ZREM', listed, old_group .. SEPARATOR .. tenant)
    count(key('versions', 'counts', name), old_group, -1)
  else
    call('SADD', key('versions', 'names'), name)
    call('ZADD', key('tenants'), 1, tenant)
  end
  if group then
    call('ZADD', listed, 0, group .. SEPARATOR .. tenant)
    count(key('versions', 'counts', name), group, 1)
  end
end

-- The field of `versions:forgotten` for a name and a tenant. Either may be '', for all.
local function forgotten_field(name, tenant)
  return name .. SEPARATOR .. tenant
end
