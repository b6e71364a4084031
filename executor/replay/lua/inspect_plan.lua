-- Reads a plan as it is stored, with the last entry of its history at this moment.
-- Input: id, name, queues.
-- Result: {last entry, the plan's hash, counts, queue states, causes, sizes, the indexes that list the plan}; or {},
--   if the plan is gone. The five in the middle are names and values. Sizes are those of its sorted sets, and
--   `groups`: the slots that its groups use, unless they are too many to add up.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/last_entry.lua
--- @include replay/lua/lib/is_there.lua
--- @include replay/lua/lib/sorted_set_sizes.lua

local id = input.id
if not is_there(id) then return {} end

local sizes = {}
local function add_size(name, size)
  sizes[#sizes + 1] = name
  sizes[#sizes + 1] = size
end
for queue_state, size in pairs(sorted_set_sizes(id, input.queues)) do add_size(queue_state, size) end
local groups = key('plan', id, 'groups')
if call('HLEN', groups) <= CHUNK * 10 then
  local slots = 0
  for _, number in ipairs(call('HVALS', groups)) do slots = slots + tonumber(number) end
  add_size('groups', slots)
end

local indexes = {}
local function note(index, is_listed)
  if is_listed then indexes[#indexes + 1] = index end
end
note('plans', call('ZSCORE', key('plans'), id))
note('ids', call('ZSCORE', key('ids'), id))
note('name', call('ZSCORE', key('name', input.name), id))
note('active', call('SISMEMBER', key('active'), id) == 1)
note('change', call('EXISTS', key('plan', id, 'change')) == 1)

return {
  last_entry(id),
  call('HGETALL', key('plan', id)),
  call('HGETALL', key('plan', id, 'counts')),
  call('HGETALL', key('plan', id, 'places')),
  call('HGETALL', key('plan', id, 'causes')),
  sizes,
  indexes,
}
