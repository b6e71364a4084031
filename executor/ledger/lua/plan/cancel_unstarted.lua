-- Cancels ready Tasks that nothing has happened to since they were created. A cancelled plan may have 100,000 of
-- them, and they need little of what `amend` does: they have no slot, lock, message or journal.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/causes.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/unfinished.lua

local function add_to_counters(plan_id, numbers, sign)
  for counters, number in pairs(numbers) do
    for counter in string.gmatch(counters, '%S+') do count(key('plan', plan_id, 'counts'), counter, sign * number) end
  end
end

-- `given` has events, measures and cause, which are for all the Tasks; and tasks ({id, state, counters, example} each).
-- Returns false, with nothing written, if any of them has changed since it was read.
local function cancel_unstarted(plan_id, given)
  local stored = {}
  for index, task in ipairs(given.tasks) do
    local fields = call('HMGET', key('task', task[1]), 'version', 'place', 'why', 'counters', 'entries', 'queue', 'class')
    if fields[1] ~= '1' or fields[2] ~= 'ready' or (fields[3] or '') ~= '' then return false end
    stored[index] = fields
  end

  local entry, order = record_events(plan_id, given.events), serial()
  local before, after, ready, examples = {}, {}, {}, {}
  for index, task in ipairs(given.tasks) do
    local id, state, counters, example = unpack(task)
    local old_counters, entries, queue_name, concurrency_key = unpack(stored[index], 4, 7)
    call('HSET', key('task', id), 'version', '2', 'state', state, 'counters', counters, 'place', 'ended', 'why', '',
      'stage', '0', 'begun', '0', 'used', '0', 'entries', entries .. ' ' .. entry, 'took', order, 'cause', given.cause,
      'example', example)
    local partition = queue_prefix_of(queue_name)
    if concurrency_key then call('ZREM', prefix_key(plan_id, partition, concurrency_key), id) end
    ready[partition] = ready[partition] or {}
    table.insert(ready[partition], id)
    before[old_counters], after[counters] = (before[old_counters] or 0) + 1, (after[counters] or 0) + 1
    examples[2 * index - 1] = '0'
    examples[2 * index] = example_of({position = tonumber(string.sub(id, #plan_id + 2))}, given.cause)
  end

  local number = #given.tasks
  for partition, ids in pairs(ready) do call('ZREM', key('plan', plan_id, partition .. 'ready'), unpack(ids)) end
  call('ZADD', key('plan', plan_id, 'examples'), unpack(examples))
  count(key('plan', plan_id, 'causes'), given.cause, number)
  add_to_counters(plan_id, before, -1)
  add_to_counters(plan_id, after, 1)
  count(key('plan', plan_id, 'places'), 'ready:', -number)
  count(key('plan', plan_id, 'places'), 'ended:', number)
  call('HINCRBY', key('plan', plan_id), 'moves', number)
  call('HSET', key('plan', plan_id), 'last_end', now)
  if call('SISMEMBER', key('active'), plan_id) == 1 then add_unfinished(plan_id, -number) end
  measure(given.measures)
  return true
end
