-- Writes Tasks as their events describe them, with their indexes. write_counters.lua then updates the plan's counters.
-- Input: id, entry or restorer (see guard.lua), and tasks. Each has id, fields (names and values; an empty value
--   removes its field), queue_states (those that fit it, the default first), changed (it may have changed its tenant),
--   standing (see note_standing).
-- Result: 'ok', or 'outdated'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/asleep.lua
--- @include ledger/lua/lib/causes.lua
--- @include ledger/lua/lib/changes.lua
--- @include ledger/lua/lib/group_tree.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/locks.lua
--- @include ledger/lua/lib/move.lua
--- @include ledger/lua/lib/note_standing.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/release_lock.lua
--- @include replay/lua/lib/guard.lua
--- @include replay/lua/lib/is_in_sorted_set.lua
--- @include replay/lua/lib/keep_serial.lua

if not may_write() then return 'outdated' end
local plan_serial = call('HGET', key('plan', input.id), 'serial')

local function write_fields(hash, fields)
  for index = 1, #fields, 2 do
    local name, value = fields[index], fields[index + 1]
    if value == '' then call('HDEL', hash, name) else call('HSET', hash, name, value) end
  end
end

local function contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then return true end
  end
  return false
end

-- The stored queue state cannot be trusted, so this tries every sorted set that might list the Task.
local function remove_from_sorted_sets(task)
  for _, direction in ipairs({FORWARD, UNDO}) do
    local partition = direction .. task.queue_prefix
    call('ZREM', key(queue_of(partition) .. 'sent'), task.id)
    call('ZREM', key('plan', task.plan, partition .. 'ready'), task.id)
    call('ZREM', key('plan', task.plan, partition .. 'runnable'), task.id)
    if task.concurrency_key then call('ZREM', prefix_key(task.plan, partition, task.concurrency_key), task.id) end
  end
  call('ZREM', sleepers_key(task.plan, task.closure), task.id)
  forget_if_empty(task.plan, task.closure)
  call('ZREM', key('leased'), task.id)
  call('ZREM', key('waiting'), task.id)
  call('ZREM', key('waiters', task.tenant), task.id)
  call('ZREM', key('plan', task.plan, 'held'), task.id)
  call('ZREM', key('plan', task.plan, 'blocked'), task.id)
end

local function reset_queue_state(task, queue_state)
  -- A worker may still be in one of the Task's steps. In that case it is sent again only when the lease expires.
  local leased_until = queue_state ~= 'ended' and call('ZSCORE', key('leased'), task.id)
  remove_from_sorted_sets(task)
  call('HDEL', task.key, 'token')
  task.queue_state = leased_until and 'leased' or queue_state
  call('HSET', task.key, 'place', task.queue_state, 'why', '')
  add_to_sorted_set(task, task.queue_state, tonumber(leased_until or now))
end

-- The Task's hash and its tenant's index of changes both say when it changed the tenant. Either restores the other.
local function repair_changes(task, changed)
  local took, first_took = unpack(call('HMGET', task.key, 'took', 'first_took'))
  local listed_at = call('ZSCORE', changes(task.tenant), task.id)
  if first_took then
    call('ZADD', changes(task.tenant), took or first_took, task.id)
  elseif listed_at and changed then
    call('HSET', task.key, 'took', listed_at, 'first_took', listed_at)
  else
    call('ZREM', changes(task.tenant), task.id)
  end
  keep_serial_above(took)
end

local function repair_indexes(task)
  local cause, dead = unpack(call('HMGET', task.key, 'cause', 'dead'))
  call('ZADD', key('tenant', task.tenant), plan_serial, task.id)
  if cause then call('ZADD', key('plan', task.plan, 'examples'), 0, example_of(task, cause)) end
  if dead then call('ZADD', key('dead'), 0, task.id) else call('ZREM', key('dead'), task.id) end
end

local function repair_lock(task)
  if task.queue_state == 'ended' then
    release_lock(task)
  elseif holder(task) == task.id then
    call('ZADD', key('heartbeats'), 'NX', now, task.id)
    call('ZADD', key('plan', task.plan, 'holding'), task.position, task.id)
  end
end

for _, given in ipairs(input.tasks) do
  local hash, default_state = key('task', given.id), given.queue_states[1]
  local old_cause, old_state = unpack(call('HMGET', hash, 'cause', 'place'))
  write_fields(hash, given.fields)
  -- If the dispatch epoch is lost, the clock gives one that no message of an earlier attempt has.
  if not old_state then call('HSETNX', hash, 'ticket', math.floor(now / 1000)) end
  call('HSETNX', hash, 'place', default_state)

  local task = load_task(given.id)
  local is_sound = contains(given.queue_states, old_state) and is_in_sorted_set(task)
  if not is_sound then reset_queue_state(task, default_state) end
  if old_cause then call('ZREM', key('plan', task.plan, 'examples'), example_of(task, old_cause)) end
  repair_indexes(task)
  repair_changes(task, given.changed)
  repair_lock(task)
  note_past_standing(task, given.standing)
end
return 'ok'
