-- Writes schedules with their executions, events and statistics, and sends the messages of the attempts that have
-- begun. Both happen in one script, so a beat that dies has either recorded and sent a firing, or done neither.
-- Input:
--   kept: how many executions a history keeps.
--   receipt (optional): a key that identifies this call, in case it is sent twice.
--   request (optional): the id and the `applied` key of the Celery request that asks for this.
--   savings: each has id, version (the one that was read), and maybe fire_at and poll_at.
--     One that has changed also has events, identity and owners (as JSON), and then either `deleted`, or: new_version,
--     state, indexes and counts (as JSON), executions (each with number, state), open (the numbers of the open ones),
--     messages, has_plan, measures, and maybe draft (the key of a new plan).
-- Result: the ids of the schedules that were not written, because they have changed meanwhile.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/feed.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/serial.lua
--- @include schedules/lua/lib/send_attempt.lua
--- @include schedules/lua/lib/statistics.lua

local RECEIPT_MILLIS = 30000
local earlier_result = input.receipt and call('GET', input.receipt)
if earlier_result then return cjson.decode(earlier_result) end

local identities = key('schedules', 'identities')
local recounted_until = tonumber(call('HGET', key('fleet'), 'recounted') or 0)

local function read_stored(id)
  local version, order, indexes, counts =
    unpack(call('HMGET', key('schedule', id), 'version', 'order', 'indexes', 'counts'))
  return {version = tonumber(version or 0), order = order, indexes = indexes, counts = counts}
end

-- A request changes a schedule once, however often it is tried. After it has been answered, it changes nothing.
local function is_repeat(saving)
  local request = input.request
  if not request then return false end
  return call('EXISTS', key('request', request.id)) == 0 or call('HEXISTS', request.applied, saving.identity) == 1
end

local function is_current(saving, stored)
  if stored.version ~= saving.version then return false end
  -- Someone else may have created a schedule with the same identity.
  if saving.version == 0 and call('HEXISTS', identities, saving.identity) == 1 then return false end
  -- The draft may have expired, or been lost in a failover.
  return not saving.draft or call('EXISTS', saving.draft) == 1
end

local function set_due(zset, id, time)
  if time then call('ZADD', key('schedules', zset), time, id) else call('ZREM', key('schedules', zset), id) end
end

local function reindex(id, order, before, after)
  if before == after then return end
  for _, index in ipairs(cjson.decode(before or '[]')) do call('ZREM', key('schedules', index), id) end
  for _, index in ipairs(cjson.decode(after or '[]')) do call('ZADD', key('schedules', index), order, id) end
end

local function add_to_stats(saving, order, counts, sign)
  if not counts then return end
  gather(key('schedules', 'stats'), saving.owners, counts, sign)
  -- A recount that is under way has gone past this schedule, and will not read it again.
  if order <= recounted_until then gather(key('schedules', 'recount'), saving.owners, counts, sign) end
end

-- Old executions are dropped, except those that are open or have just changed.
local function add_to_history(history, saving)
  local must_stay = {}
  for _, number in ipairs(saving.open) do must_stay[number] = true end
  for _, execution in ipairs(saving.executions) do
    must_stay[execution.number] = true
    call('ZREMRANGEBYSCORE', history, execution.number, execution.number)
    call('ZADD', history, execution.number, execution.state)
  end
  local old = call('ZRANGE', history, 0, -input.kept - 1, 'WITHSCORES')
  for index = 1, #old, 2 do
    local state, number = old[index], tonumber(old[index + 1])
    if not must_stay[number] then call('ZREM', history, state) end
  end
end

local function write(saving, stored)
  local id = saving.id
  local schedule, history, plan = key('schedule', id), key('schedule', id, 'history'), key('schedule', id, 'plan')
  local order = tonumber(stored.order or serial())
  to_feed('schedule', id, 'events', saving.events)
  measure(saving.measures)
  reindex(id, order, stored.indexes, saving.indexes or false)
  if stored.counts ~= (saving.counts or false) then
    add_to_stats(saving, order, stored.counts, -1)
    add_to_stats(saving, order, saving.counts, 1)
  end
  if saving.deleted then
    call('UNLINK', schedule, history, plan)
    call('HDEL', identities, saving.identity)
    call('ZREM', key('schedules', 'ids'), id)
    return
  end

  call('HSET', schedule, 'version', saving.new_version, 'state', saving.state, 'order', order,
    'indexes', saving.indexes, 'owners', saving.owners, 'counts', saving.counts)
  if saving.version == 0 then
    call('HSET', identities, saving.identity, id)
    call('ZADD', key('schedules', 'ids'), 0, id)
  end
  if saving.draft then
    call('RENAME', saving.draft, plan)
    call('PERSIST', plan)
  elseif not saving.has_plan then
    call('UNLINK', plan)
  end
  add_to_history(history, saving)
  for _, message in ipairs(saving.messages) do send_attempt(message) end
end

local outdated = {}
for _, saving in ipairs(input.savings) do
  local stored = read_stored(saving.id)
  if is_repeat(saving) then
    if saving.draft then call('UNLINK', saving.draft) end
  elseif is_current(saving, stored) then
    if saving.events then write(saving, stored) end
    if input.request then call('HSET', input.request.applied, saving.identity, saving.id) end
    set_due('firings', saving.id, saving.fire_at)
    set_due('looks', saving.id, saving.poll_at)
  else
    if saving.draft then call('UNLINK', saving.draft) end
    outdated[#outdated + 1] = saving.id
  end
end
write_gathered()
if input.receipt then call('SET', input.receipt, cjson.encode(outdated), 'PX', RECEIPT_MILLIS) end
return outdated
