-- Opens every script. ARGV[1] is the settings and ARGV[2] the script's input, both as JSON.
-- Redis does not undo a script that fails: check first, then write.
local config = cjson.decode(ARGV[1])
local input = cjson.decode(ARGV[2])
local call = redis.call

local clock = call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)

-- No loop takes more steps than this, so no script holds Redis for long.
local CHUNK = 200
-- A priority's rank times this, plus a serial number, sorts by priority and then by age.
local RANK = 1e13
local LOWEST = 4

local function key(...)
  return config.namespace .. ':' .. table.concat({...}, ':')
end

-- It keeps up with the clock, so that a plan which is restored on another server takes its place in time.
local function serial()
  local number = math.max(now, tonumber(call('HGET', key('fleet'), 'serial') or 0) + 1)
  call('HSET', key('fleet'), 'serial', number)
  return number
end

-- Counters that reach zero are removed, so that their hash stays small.
local function count(hash, field, by)
  if call('HINCRBY', hash, field, by) == 0 then call('HDEL', hash, field) end
end

-- Takes names and values in turn. A value of false removes its field.
local function store(hash, fields)
  local kept, removed = 0, {}
  for index = 1, #fields, 2 do
    if fields[index + 1] then
      fields[kept + 1], fields[kept + 2] = fields[index], fields[index + 1]
      kept = kept + 2
    else
      removed[#removed + 1] = fields[index]
    end
  end
  call('HSET', hash, unpack(fields, 1, kept))
  if removed[1] then call('HDEL', hash, unpack(removed)) end
end

local function due(zset, time, limit)
  return call('ZRANGEBYSCORE', zset, '-inf', time, 'LIMIT', 0, limit or CHUNK)
end

local function first(zset)
  return call('ZRANGE', zset, 0, 0)[1]
end

local function measure(measures)
  for series, by in pairs(measures or {}) do call('HINCRBY', key('metrics'), series, by) end
end

-- Entries are numbered, so that a subscriber can tell how many it has missed.
local function to_feed(...)
  local number = call('HINCRBY', key('fleet'), 'fed', 1)
  call('XADD', key('feed'), 'MAXLEN', '~', config.feed_length, '*', 'number', number, ...)
  call('PEXPIRE', key('feed'), config.projection_ttl)
end

-- One entry holds the events of one change.
local function to_history(plan_id, events)
  return call('XADD', key('plan', plan_id, 'events'), '*', 'events', events)
end

local function record(plan_id, events)
  if not events then return end
  local entry, trace = to_history(plan_id, events), call('HGET', key('plan', plan_id), 'trace_id') or ''
  to_feed('plan', plan_id, 'events', events, 'trace', trace, 'entry', entry)
  return entry
end

local function last_entry(plan_id)
  local found = call('XREVRANGE', key('plan', plan_id, 'events'), '+', '-', 'COUNT', 1)[1]
  return found and found[1] or '0-0'
end

-- Redis may deny this user the channel, and that must not leave a change half written.
local function publish(channel, message)
  redis.pcall('PUBLISH', channel, message)
end

-- Stores a Celery result as Celery would, and wakes whoever waits for it.
local function store_result(ttl)
  call('SET', input.result_key, input.result, 'PX', ttl)
  publish(input.result_key, input.result)
end

-- Queues a stage's Celery message, and tells Flower of it. message: list, body, channel, event.
local function send_stage(message)
  call('LPUSH', message.list, message.body)
  publish(message.channel, message.event)
end

-- Keeps a request's Celery message until it has its result. A worker may take it from `due_at` on.
local function keep_request(id, message, due_at)
  call('HSET', key('request', id), 'message', message)
  call('ZADD', key('requests'), due_at, id)
end
