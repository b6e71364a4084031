-- Writes Celery's results and messages, which Python has encoded.
--- @include ledger/lua/lib/prelude.lua

-- An ACL may deny this user the channel, and that must not leave a change half written.
local function publish(channel, message)
  redis.pcall('PUBLISH', channel, message)
end

-- Stores a Celery result as Celery would, and wakes whoever waits for it.
local function store_result(result_key, result, ttl)
  call('SET', result_key, result, 'PX', ttl)
  publish(result_key, result)
end

-- Queues a Celery message, and tells Flower of it. `message` has list, body, channel and event.
local function send_stage(message)
  call('LPUSH', message.list, message.body)
  publish(message.channel, message.event)
end
