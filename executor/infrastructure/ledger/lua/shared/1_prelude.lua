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

local function key(...)
  return config.namespace .. ':' .. table.concat({...}, ':')
end

local function serial()
  return call('HINCRBY', key('fleet'), 'serial', 1)
end

-- Counters that reach zero are removed, so that their hash stays small.
local function count(hash, field, by)
  if call('HINCRBY', hash, field, by) == 0 then call('HDEL', hash, field) end
end

local function due(zset, time, limit)
  return call('ZRANGEBYSCORE', zset, '-inf', time, 'LIMIT', 0, limit or CHUNK)
end

local function first(zset)
  return call('ZRANGE', zset, 0, 0)[1]
end

local function to_feed(...)
  call('XADD', key('feed'), 'MAXLEN', '~', config.feed_length, '*', ...)
  call('PEXPIRE', key('feed'), config.projection_ttl)
end

-- One entry holds the events of one change.
local function to_history(plan_id, events)
  return call('XADD', key('plan', plan_id, 'events'), '*', 'events', events)
end

local function record(plan_id, events)
  if not events then return end
  to_history(plan_id, events)
  to_feed('plan', plan_id, 'events', events)
end

-- Stores a Celery result as Celery would, and wakes whoever waits for it.
local function store_result(ttl)
  call('SET', input.result_key, input.result, 'PX', ttl)
  call('PUBLISH', input.result_key, input.result)
end

-- Keeps a request for the workers, which is sent again if it has no answer by `overdue`.
local function keep_request(id, task, arguments, overdue)
  call('HSET', key('request', id), 'task', task, 'arguments', arguments)
  call('ZADD', key('requests'), overdue, id)
end
