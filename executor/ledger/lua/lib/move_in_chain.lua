-- The two moves that every stage makes: from `sent` to `leased`, and on to `sent` for the next stage.
-- The Task keeps its slot and its tenant through both, so they need little of move.lua.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua

local function rank_of(task)
  if task.direction == UNDO then return 0 end
  return tonumber(call('HGET', key('plan', task.plan), 'rank') or LOWEST_RANK)
end

local function add_to_sent(task, time)
  if task.queue_prefix ~= '' then call('SADD', key('queues'), task.queue_name) end
  call('ZADD', task.sorted_set, rank_of(task) * RANK + time, task.id)
end

-- Writes the queue state to the Task's hash and to its plan's counters.
local function note_queue_state(task, queue_state, why)
  local counters = key('plan', task.plan, 'places')
  count(counters, task.queue_state .. ':' .. task.why, -1)
  count(counters, queue_state .. ':' .. why, 1)
  call('HSET', task.key, 'place', queue_state, 'why', why)
  task.queue_state, task.why = queue_state, why
end

-- `queue_state` is 'leased', with the lease's end as `time`, or 'sent'.
local function move_in_chain(task, queue_state, time, why)
  call('ZREM', task.sorted_set, task.id)
  task.sorted_set = sorted_set_of(task, queue_state)
  if queue_state == 'sent' then
    add_to_sent(task, time)
  else
    call('ZADD', task.sorted_set, time, task.id)
  end
  note_queue_state(task, queue_state, why or '')
end
