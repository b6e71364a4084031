-- The record of a tenant's versions of one plan name, and its indexes. versions/record.py reads it.
--
-- A record has an entry for each Task whose change is still in effect, in the order of those changes. So a rollback
-- takes the tenant back to the entry below, even if that entry's plan has gone.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua

-- The names here are in one table, because a script may have only 200 local variables.
local Record = {
  -- An entry is a list, because a fleet has many. A version that a person recorded has no Task.
  TASK = 1, VERSION = 2, STANDING = 3, ORDER = 4,
  MOST_ENTRIES = 10,
  -- No name, version or tenant's id contains this byte.
  SEPARATOR = '\31',
}

function Record.new_entry(task_id, version, standing, order, at, queue_name, submitter)
  return {task_id, version, standing, order, at, queue_name, submitter}
end

-- Returns the record's state, the index of the entry whose version the tenant has, and the index of an entry that
-- it has only in part. An index is 0 if there is no such entry.
function Record.summarize(entries)
  local reached, changing = 0, 0
  for index, entry in ipairs(entries) do
    if entry[Record.STANDING] == 'reached' then reached = index end
    if entry[Record.STANDING] == 'changing' then changing = index end
  end
  if changing > 0 then return 'changing', reached, changing end
  if reached < #entries then return 'partial', reached, #entries end
  return 'current', reached, 0
end

-- Returns the name under which the record is counted and listed, or nil if it is empty.
function Record.group_of(entries)
  if not entries[1] then return nil end
  local state, reached = Record.summarize(entries)
  return (reached > 0 and entries[reached][Record.VERSION] or '') .. Record.SEPARATOR .. state
end

-- Returns the entries, and the group that `save` needs.
function Record.load(name, tenant)
  local text = call('HGET', key('versions', 'records', name), tenant)
  local entries = text and cjson.decode(text).value[4] or {}
  return entries, Record.group_of(entries)
end

-- A plan that is run again and again must not push out the version before it, so its repeats go first.
function Record.drop_least_useful(entries)
  for index = 2, #entries - 2 do
    local entry, below = entries[index], entries[index - 1]
    if entry[Record.VERSION] == below[Record.VERSION] and entry[Record.STANDING] == below[Record.STANDING] and entry[Record.STANDING] ~= 'changing' then
      return table.remove(entries, index)
    end
  end
  table.remove(entries, 1)
end

function Record.insert(entries, entry)
  local index = #entries + 1
  while index > 1 and entries[index - 1][Record.ORDER] > entry[Record.ORDER] do index = index - 1 end
  table.insert(entries, index, entry)
  if #entries > Record.MOST_ENTRIES then Record.drop_least_useful(entries) end
end

-- Returns the entry, if there was one.
function Record.remove(entries, task_id)
  for index, entry in ipairs(entries) do
    if entry[Record.TASK] == task_id then return table.remove(entries, index) end
  end
end

function Record.save(name, tenant, entries, old_group)
  local group, records, listed = Record.group_of(entries), key('versions', 'records', name), key('versions', 'groups', name)
  if group then
    local state, reached, unfinished = Record.summarize(entries)
    call('HSET', records, tenant, '{"format":2,"value":' .. cjson.encode({state, reached, unfinished, entries}) .. '}')
  else
    call('HDEL', records, tenant)
  end
  if group == old_group then return end
  if old_group then
    call('ZREM', listed, old_group .. Record.SEPARATOR .. tenant)
    count(key('versions', 'counts', name), old_group, -1)
  else
    call('SADD', key('versions', 'names'), name)
    call('ZADD', key('tenants'), 1, tenant)
  end
  if group then
    call('ZADD', listed, 0, group .. Record.SEPARATOR .. tenant)
    count(key('versions', 'counts', name), group, 1)
  end
end

-- The field of `versions:forgotten` for a name and a tenant. Either may be '', for all.
function Record.forgotten_field(name, tenant)
  return name .. Record.SEPARATOR .. tenant
end

function Record.is_forgotten(name, tenant, order)
  local times = call('HMGET', key('versions', 'forgotten'),
    Record.forgotten_field(name, tenant), Record.forgotten_field(name, ''), Record.forgotten_field('', tenant))
  for _, time in ipairs(times) do
    if time and order <= tonumber(time) then return true end
  end
  return false
end

-- Returns the version that the tenant last had whole before `order`, or nil.
function Record.version_before(entries, order)
  local version
  for _, entry in ipairs(entries) do
    if entry[Record.STANDING] == 'reached' and entry[Record.ORDER] < order then version = entry[Record.VERSION] end
  end
  return version
end

-- An undone repeat matters only while the version that it may have taken away is on record below it.
function Record.drop_undone_repeats(entries)
  for index = #entries, 1, -1 do
    local entry = entries[index]
    local is_undone = entry[Record.STANDING] == 'undone'
    if is_undone and Record.version_before(entries, entry[Record.ORDER]) ~= entry[Record.VERSION] then
      table.remove(entries, index)
    end
  end
end

-- With `standing`, only the entries that have it count. An undone repeat never does.
function Record.has_entry_between(entries, from, to, standing)
  for _, entry in ipairs(entries) do
    local counts = entry[Record.STANDING] == (standing or entry[Record.STANDING]) and entry[Record.STANDING] ~= 'undone'
    if counts and from < entry[Record.ORDER] and entry[Record.ORDER] < to then return true end
  end
  return false
end

-- Returns the order of the first later entry that has another version, or nil.
function Record.overtaken_at(entries, own)
  for _, entry in ipairs(entries) do
    local is_other = entry[Record.VERSION] ~= own[Record.VERSION]
    if is_other and entry[Record.ORDER] > own[Record.ORDER] then return entry[Record.ORDER] end
  end
end

-- Adds a version to those from which a person has rolled the tenant back, or removes it. The latest come first.
function Record.set_withdrawn(name, tenant, version, is_withdrawn)
  local hash, versions = key('versions', 'withdrawn', name), {is_withdrawn and version or nil}
  local stored = call('HGET', hash, tenant)
  for other in string.gmatch(stored or '', '[^' .. Record.SEPARATOR .. ']+') do
    if other ~= version and #versions < Record.MOST_ENTRIES then versions[#versions + 1] = other end
  end
  if versions[1] then
    call('HSET', hash, tenant, table.concat(versions, Record.SEPARATOR))
  elseif stored then
    call('HDEL', hash, tenant)
  end
end
