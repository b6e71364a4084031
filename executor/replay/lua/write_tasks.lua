-- Writes Tasks as their events have them, with their indexes. The plan's counters are left to swap_counters.
-- Input: id, entry or restorer, tasks: id, fields (names and values in turn; an empty value is no field),
--   places (those that fit it, the first by default), changed (it may have changed its tenant).
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/causes.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include replay/lua/lib/guard.lua
--- @include replay/lua/lib/is_in_sorted_set.lua
--- @include replay/lua/lib/keep_serial.lua

if not may_repair() then return 'outdated' end
local order = call('HGET', key('plan', input.id), 'serial')

local function remove_from_sorted_sets(task)
  for _, direction in ipairs({FORWARD, UNDO}) do
    local partition = direction .. task.queue_prefix
    call('ZREM', key(queue_of(partition) .. 'sent'), task.id)
    for _, queue_state in ipairs({'ready', 'runnable'}) do call('ZREM', key('plan', task.plan, partition .. queue_state), task.id) end
    if task.concurrency_key then call('ZREM', prefix_key(task.plan, partition, task.concurrency_key), task.id) end
  end
  for _, zset in ipairs({key('leased'), key('waiting'), key('waiters', task.tenant)}) do call('ZREM', zset, task.id) end
  for _, queue_state in ipairs({'held', 'blocked'}) do call('ZREM', key('plan', task.plan, queue_state), task.id) end
end

local function reset_queue_state(task, queue_state)
  -- A worker may still be in one of its steps. Then it is sent again only once that lease has passed.
  local lease = queue_state ~= 'ended' and call('ZSCORE', key('leased'), task.id)
  remove_from_sorted_sets(task)
  call('HDEL', task.key, 'token')
  task.queue_state = lease and 'leased' or queue_state
  call('HSET', task.key, 'place', task.queue_state, 'why', '')
  add_to_sorted_set(task, task.queue_state, tonumber(lease or now))
end

local function repair_indexes(task, changed)
  local cause, dead, took, first_took = unpack(call('HMGET', task.key, 'cause', 'dead', 'took', 'first_took'))
  call('ZADD', key('tenant', task.tenant), order, task.id)
  if cause then call('ZADD', key('plan', task.plan, 'examples'), 0, example_of(task, cause)) end
  if dead then call('ZADD', key('dead'), 0, task.id) else call('ZREM', key('dead'), task.id) end
  local listed = call('ZSCORE', changes(task.tenant), task.id)
  if first_took then
    call('ZADD', changes(task.tenant), took or first_took, task.id)
  elseif listed and changed then
    call('HSET', task.key, 'took', listed, 'first_took', listed)
  else
    call('ZREM', changes(task.tenant), task.id)
  end
  keep_serial_above(took)
  if task.queue_state == 'ended' then
    release_lock(task)
  elseif holder(task) == task.id then
    call('ZADD', key('heartbeats'), 'NX', now, task.id)
    call('ZADD', key('plan', task.plan, 'holding'), task.position, task.id)
  end
end

for _, given in ipairs(input.tasks) do
  local hash = key('task', given.id)
  local cause, queue_state = unpack(call('HMGET', hash, 'cause', 'place'))
  for index = 1, #given.fields, 2 do
    local name, value = given.fields[index], given.fields[index + 1]
    if value == '' then call('HDEL', hash, name) else call('HSET', hash, name, value) end
  end
  -- No message of an earlier attempt may match its ticket.
  if not queue_state then call('HSETNX', hash, 'ticket', math.floor(now / 1000)) end
  call('HSETNX', hash, 'place', given.places[1])
  local task, fits = load_task(given.id), false
  for _, fitting in ipairs(given.places) do fits = fits or fitting == queue_state end
  if not (fits and is_in_sorted_set(task)) then reset_queue_state(task, given.places[1]) end
  if cause then call('ZREM', key('plan', task.plan, 'examples'), example_of(task, cause)) end
  repair_indexes(task, given.changed)
end
return 'ok'
