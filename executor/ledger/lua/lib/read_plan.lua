-- Reads a plan as of one moment. ledger/plan_reply.py has the same names for the parts of the result.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/read_blockers.lua
--- @include ledger/lua/admission/read_closures.lua
--- @include ledger/lua/admission/rules/freeze.lua
--- @include ledger/lua/admission/rules/worker.lua
--- @include ledger/lua/lib/load_plan.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/stale_at.lua
--- @include ledger/lua/lib/start_order.lua

-- Returns {workers, startable, runnable, throttle} for each partition, in the order of partitions_of.
-- The second result is how many more would be startable without a freeze of the whole plan.
local function read_partitions(plan)
  local found, frozen, is_frozen = {}, 0, freeze_of_plan(plan.id) and plan.limit > EVERY_START
  for index, partition in ipairs(partitions_of(plan)) do
    local ready = key('plan', plan.id, partition .. 'ready')
    local startable = call('ZCOUNT', ready, '-inf', limit_in(partition, plan))
    if is_frozen and not undoes(partition) then
      local starts = call('ZCOUNT', ready, EVERY_START, limit_in(partition, plan))
      startable, frozen = startable - starts, frozen + starts
    end
    local runnable = call('ZCARD', key('plan', plan.id, partition .. 'runnable'))
    -- A throttle is kept up only while it delays some Task.
    local throttle = startable > 0 and read_throttle(plan, partition) or ''
    found[index] = {count_workers(queue_of(partition)), startable, runnable, throttle}
  end
  return found, frozen
end

-- Returns the `example` and the `log_bytes` of the first Task that has this cause. See lib/causes.lua.
local function read_example(plan_id, cause)
  local examples = key('plan', plan_id, 'examples')
  local member = call('ZRANGEBYLEX', examples, '[' .. cause, '(' .. cause .. ':', 'LIMIT', 0, 1)[1]
  if not member then return '', '0' end
  local position = tonumber(string.sub(member, #cause + 1))
  local hash = key('task', string.format('%s-%d', plan_id, position))
  local example, log_bytes = unpack(call('HMGET', hash, 'example', 'log_bytes'))
  return example or '', log_bytes or '0'
end

-- Returns {cause, count, example, log bytes} for each cause.
local function read_causes(plan_id)
  local found, counts = {}, call('HGETALL', key('plan', plan_id, 'causes'))
  for index = 1, #counts, 2 do
    local cause, number = counts[index], counts[index + 1]
    found[#found + 1] = {cause, number, read_example(plan_id, cause)}
  end
  return found
end

-- Returns the id and the RECORD_FIELDS (see ledger/task_record.py) of each of the hooks' Tasks.
local function read_hooks(ids)
  local found = {}
  for id in string.gmatch(ids or '', '%S+') do
    local fields = call('HMGET', key('task', id), 'state', 'place', 'why', 'outdated_ticket', 'newly_lost', 'log_bytes')
    found[#found + 1] = {id, unpack(fields)}
  end
  return found
end

-- Returns the plan, and how many partitions, causes, windows and freezes it has, which is a measure of the work.
-- In place of a plan that is not live, it returns the name of its file if it is archived, or else ''.
local function read_plan(id)
  local phase, state, scan, moves, dirty_marks, reach, last_end, file, hook_tasks = unpack(call('HMGET', key('plan', id),
    'phase', 'state', 'scan', 'moves', 'nudges', 'reach', 'last_end', 'file', 'hook_tasks'))
  if phase == 'archived' and file then return file, 1 end
  if phase ~= 'live' then return '', 1 end

  local plan, batches = load_plan(id), key('plan', id, 'batches')
  local partitions, frozen = read_partitions(plan)
  local causes, closures = read_causes(id), read_closures(plan, frozen)
  local counters, queue_states = call('HGETALL', key('plan', id, 'counts')), call('HGETALL', key('plan', id, 'places'))
  local next_batch, batch_count = call('LINDEX', batches, 0) or '', call('LLEN', batches)
  local confirmations = call('HGETALL', key('plan', id, 'confirmations'))
  local reply = {
    now, state or '', counters, queue_states, partitions, read_start_limits(plan), causes, scan or '', next_batch,
    batch_count, confirmations, tonumber(moves or 0), tonumber(dirty_marks or 0), tonumber(reach or 0),
    tonumber(last_end or 0), stale_at(id), read_hooks(hook_tasks), closures,
  }
  return reply, #partitions + #causes + #closures[1] + #closures[2]
end
