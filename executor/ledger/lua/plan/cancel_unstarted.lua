-- Cancels ready or sleeping Tasks that have had no event since they were created. A cancelled plan may have 100,000
-- of them, and they need little of what `amend` does: they have no slot, lock, message or journal.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/asleep.lua
--- @include ledger/lua/lib/causes.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/history.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/unfinished.lua
--- @include ledger/lua/lib/wake_dependents.lua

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
    local fields = call('HMGET', key('task', task[1]),
      'version', 'why', 'place', 'counters', 'entries', 'queue', 'class', 'closure', 'tenant')
    local version, why, queue_state = unpack(fields)
    if version ~= '1' or (why or '') ~= '' or (queue_state ~= 'ready' and queue_state ~= 'asleep') then return false end
    stored[index] = fields
  end

  local entry, order = record_events(plan_id, given.events), serial()
  local before, after, ready, asleep, examples = {}, {}, {}, {}, {}
  for index, task in ipairs(given.tasks) do
    local id, state, counters, example = unpack(task)
    local queue_state, old_counters, entries, queue_name, concurrency_key, closure, tenant = unpack(stored[index], 3, 9)
    wake_dependents(tenant)
    call('HSET', key('task', id), 'version', '2', 'state', state, 'counters', counters, 'place', 'ended', 'why', '',
      'stage', '0', 'begun', '0', 'used', '0', 'entries', entries .. ' ' .. entry, 'took', order, 'cause', given.cause,
      'example', example)
    local partition = queue_prefix_of(queue_name)
    if concurrency_key then call('ZREM', prefix_key(plan_id, partition, concurrency_key), id) end
    local lists, name = ready, partition
    if queue_state == 'asleep' then lists, name = asleep, closure or '' end
    lists[name] = lists[name] or {}
    table.insert(lists[name], id)
    before[old_counters], after[counters] = (before[old_counters] or 0) + 1, (after[counters] or 0) + 1
    examples[2 * index - 1] = '0'
    examples[2 * index] = example_of({position = tonumber(string.sub(id, #plan_id + 2))}, given.cause)
  end

  local number = #given.tasks
  for partition, ids in pairs(ready) do
    call('ZREM', key('plan', plan_id, partition .. 'ready'), unpack(ids))
    count(key('plan', plan_id, 'places'), 'ready:', -#ids)
  end
  for closure, ids in pairs(asleep) do
    call('ZREM', sleepers_key(plan_id, closure), unpack(ids))
    forget_if_empty(plan_id, closure)
    count(key('plan', plan_id, 'places'), 'asleep:', -#ids)
  end
  call('ZADD', key('plan', plan_id, 'examples'), unpack(examples))
  count(key('plan', plan_id, 'causes'), given.cause, number)
  add_to_counters(plan_id, before, -1)
  add_to_counters(plan_id, after, 1)
  count(key('plan', plan_id, 'places'), 'ended:', number)
  call('HINCRBY', key('plan', plan_id), 'moves', number)
  call('HSET', key('plan', plan_id), 'last_end', now)
  if call('SISMEMBER', key('active'), plan_id) == 1 then add_unfinished(plan_id, -number) end
  measure(given.measures)
  return true
end
