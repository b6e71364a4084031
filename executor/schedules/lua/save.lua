-- Writes schedules, each with its executions, events and statistics, and sends the messages of the attempts that
-- have begun. So a firing is recorded and sent once, or neither, whenever its beat dies.
-- Input: receipt (optional; a key by which to know this call if it is sent twice), kept (how many executions),
-- request (optional; the id and the `applied` key of the Celery request that asks for this), and savings:
--   id, version (the one that was read), fire_at, look_at; and with a change, new_version, state, events, identity,
--   indexes, owners, counts (these three as JSON), executions ({number, JSON} each), open (their numbers), messages,
--   has_plan, draft (the key of a new plan), deleted, measures.
-- Result: the ids of those that were left out because they have changed.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/feed.lua
--- @include ledger/lua/lib/metrics.lua
--- @include ledger/lua/lib/requests.lua
--- @include ledger/lua/lib/serial.lua
--- @include schedules/lua/lib/statistics.lua

local RECEIPT_MILLIS = 30000
local answered = input.receipt and call('GET', input.receipt)
if answered then return cjson.decode(answered) end

local identities, stats, recount = key('schedules', 'identities'), key('schedules', 'stats'), key('schedules', 'recount')
local recounted = tonumber(call('HGET', key('fleet'), 'recounted') or 0)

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
  gather(stats, saving.owners, counts, sign)
  if order <= recounted then gather(recount, saving.owners, counts, sign) end
end

-- Returns why the message was not queued, if it was not. An ACL may deny this user the queue.
local function try_to_queue(message)
  local answer = redis.pcall('TYPE', message.list)
  if answer.ok == 'list' or answer.ok == 'none' then
    answer = redis.pcall(message.ahead and 'RPUSH' or 'LPUSH', message.list, message.body)
  elseif answer.ok then
    return 'its queue is a Redis ' .. answer.ok
  end
  return type(answer) == 'table' and 'Redis rejected a write to its queue: ' .. tostring(answer.err)
end

-- A task that cannot be sent gets a result that says so. It must not fail the script, half way through.
local function send(message)
  local refusal = message.refusal or try_to_queue(message)
  if refusal then
    local result = {status = 'REVOKED', result = {exc_type = 'NotSent', exc_message = refusal}}
    -- If the result's key is denied too, the next look at the schedule reports that.
    redis.pcall('SET', message.result_key, cjson.encode(result), 'PX', config.result_ttl)
  end
  if message.request then keep_request(message.request.id, message.request.body, message.ahead and 0 or now) end
end

-- An execution that is open, or has just ended, stays however old it is.
local function add_to_history(history, saving)
  local kept = {}
  for _, number in ipairs(saving.open) do kept[number] = true end
  for _, execution in ipairs(saving.executions) do
    kept[execution[1]] = true
    call('ZREMRANGEBYSCORE', history, execution[1], execution[1])
    call('ZADD', history, execution[1], execution[2])
  end
  local old = call('ZRANGE', history, 0, -input.kept - 1, 'WITHSCORES')
  for at = 1, #old, 2 do
    if not kept[tonumber(old[at + 1])] then call('ZREM', history, old[at]) end
  end
end

local function write(saving, stored)
  local schedule, history, plan = key('schedule', saving.id), key('schedule', saving.id, 'history'), key('schedule', saving.id, 'plan')
  local order = tonumber(stored[2] or serial())
  to_feed('schedule', saving.id, 'events', saving.events)
  measure(saving.measures)
  reindex(saving.id, order, stored[3], saving.indexes or false)
  if stored[4] ~= (saving.counts or false) then
    add_to_stats(saving, order, stored[4], -1)
    add_to_stats(saving, order, saving.counts, 1)
  end
  if saving.deleted then
    call('UNLINK', schedule, history, plan)
    call('HDEL', identities, saving.identity)
    call('ZREM', key('schedules', 'ids'), saving.id)
    return
  end

  call('HSET', schedule, 'version', saving.new_version, 'state', saving.state, 'order', order, 'indexes', saving.indexes,
    'owners', saving.owners, 'counts', saving.counts)
  if saving.version == 0 then
    call('HSET', identities, saving.identity, saving.id)
    call('ZADD', key('schedules', 'ids'), 0, saving.id)
  end
  if saving.draft then
    call('RENAME', saving.draft, plan)
    call('PERSIST', plan)
  elseif not saving.has_plan then
    call('UNLINK', plan)
  end
  add_to_history(history, saving)
  for _, message in ipairs(saving.messages) do send(message) end
end

-- A request changes a schedule once, however often it is tried, and nothing once it has its answer.
local function is_repeat(saving)
  local request = input.request
  if not request then return false end
  return call('EXISTS', key('request', request.id)) == 0 or call('HEXISTS', request.applied, saving.identity) == 1
end

local outdated = {}
for _, saving in ipairs(input.savings) do
  local stored = call('HMGET', key('schedule', saving.id), 'version', 'order', 'indexes', 'counts')
  local current = tonumber(stored[1] or 0) == saving.version
    and (saving.version > 0 or call('HEXISTS', identities, saving.identity) == 0)
    and (not saving.draft or call('EXISTS', saving.draft) == 1)
  if is_repeat(saving) then
    if saving.draft then call('UNLINK', saving.draft) end
  elseif current then
    if saving.events then write(saving, stored) end
    if input.request then call('HSET', input.request.applied, saving.identity, saving.id) end
    set_due('firings', saving.id, saving.fire_at)
    set_due('looks', saving.id, saving.look_at)
  else
    if saving.draft then call('UNLINK', saving.draft) end
    outdated[#outdated + 1] = saving.id
  end
end
write_gathered()
if input.receipt then call('SET', input.receipt, cjson.encode(outdated), 'PX', RECEIPT_MILLIS) end
return outdated
