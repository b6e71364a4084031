-- Records that tenants have a version which no plan gave them.
-- Input: name, version, tenants, by, on_top (it also replaces what plans have left).
-- Result: the tenants whose records say something else, because of what plans have done to them.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/hash_cache.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/versions.lua
--- @include ledger/lua/lib/wake_dependents.lua

-- A version from before Executor was used lies below every plan's entry.
local BEFORE_PLANS = 0

local function entry_at(order)
  return Record.new_entry('', input.version, 'reached', order, now, '', input.by)
end

-- A plan's entry rests on the one below it, so that one is replaced only while it is alone.
local function add_below(entries)
  local has_base = entries[1] and entries[1][Record.ORDER] == BEFORE_PLANS
  if has_base and not entries[2] then
    entries[1] = entry_at(BEFORE_PLANS)
    return
  end
  for _, entry in ipairs(entries) do
    if entry[Record.VERSION] == input.version then return end
  end
  if not has_base and #entries < Record.MOST_ENTRIES then Record.insert(entries, entry_at(BEFORE_PLANS)) end
end

-- A Task that holds the tenant may have read the record already, and be about to sleep. Its commit sees this mark.
local function keep_holder_awake(tenant)
  local id = call('HGET', key('holders'), tenant)
  if id and call('HGET', key('task', id), 'begun') ~= '1' then call('HSET', key('task', id), 'recorded', 1) end
end

return with_hash_cache(function()
  local wanted, others = input.version .. Record.SEPARATOR .. 'current', {}
  call('ZADD', key('versions', 'order', input.name), 'NX', BEFORE_PLANS, input.version)
  local order = input.on_top and serial()
  for _, tenant in ipairs(input.tenants) do
    local entries, group = Record.load(input.name, tenant)
    if group ~= wanted then
      -- A Task that is changing the tenant decides what it will have.
      local goes_on_top = input.on_top and Record.summarize(entries) ~= 'changing'
      if goes_on_top then Record.insert(entries, entry_at(order)) elseif not input.on_top then add_below(entries) end
      Record.save(input.name, tenant, entries, group)
      wake_dependents(tenant)
      keep_holder_awake(tenant)
    end
    if Record.group_of(entries) ~= wanted then others[#others + 1] = tenant end
  end
  return others
end)
