-- Reads a plan as it is stored, as of one entry of its history.
-- Input: id, name, queues. Result: nothing, or {entry, hash, counts, places, causes, sizes of shelves, indexes}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/last_entry.lua
--- @include replay/lua/lib/is_there.lua
--- @include replay/lua/lib/sorted_set_sizes.lua

local id, plan = input.id, key('plan', input.id)
if not is_there(id) then return {} end

local sizes, groups = {}, key('plan', id, 'groups')
for queue_state, size in pairs(sorted_set_sizes(id, input.queues)) do
  sizes[#sizes + 1] = queue_state
  sizes[#sizes + 1] = size
end
if call('HLEN', groups) <= CHUNK * 10 then
  local sum = 0
  for _, number in ipairs(call('HVALS', groups)) do sum = sum + tonumber(number) end
  sizes[#sizes + 1] = 'groups'
  sizes[#sizes + 1] = sum
end

local listed = {}
local function note(name, is) if is then listed[#listed + 1] = name end end
note('plans', call('ZSCORE', key('plans'), id))
note('ids', call('ZSCORE', key('ids'), id))
note('name', call('ZSCORE', key('name', input.name), id))
note('active', call('SISMEMBER', key('active'), id) == 1)
note('change', call('EXISTS', key('plan', id, 'change')) == 1)

local answer = {last_entry(id), call('HGETALL', plan)}
for _, part in ipairs({'counts', 'places', 'causes'}) do answer[#answer + 1] = call('HGETALL', key('plan', id, part)) end
answer[#answer + 1] = sizes
answer[#answer + 1] = listed
return answer
