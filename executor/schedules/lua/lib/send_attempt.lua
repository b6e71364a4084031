-- Sends the Celery message that begins an attempt of an execution.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/requests.lua

-- Returns why the message could not be queued, or nil if it was. An ACL may deny this user the queue.
local function try_to_queue(message)
  local answer = redis.pcall('TYPE', message.list)
  if answer.ok == 'list' or answer.ok == 'none' then
    answer = redis.pcall(message.ahead and 'RPUSH' or 'LPUSH', message.list, message.body)
  elseif answer.ok then
    return 'its queue is a Redis ' .. answer.ok
  end
  if type(answer) == 'table' then return 'Redis rejected a write to its queue: ' .. tostring(answer.err) end
end

-- Leaves the call to a relay. Its score is in seconds, so it comes before every look at a call that has been sent.
-- message: app, id, attempt, report, ended, timeout.
local function file_call(message)
  local record = key('schedules', 'call', message.id)
  call('HSET', record, 'attempt', message.attempt, 'report', message.report, 'version', 0)
  call('PEXPIRE', record, string.format('%d', message.timeout + config.result_ttl))
  if not message.ended then call('ZADD', key('schedules', 'calls', message.app), math.floor(now / 1000), message.id) end
end

-- message: one for `file_call`, or: list, body, ahead (it goes to the front of the queue), result_key. It may
--   also have refusal (why it must not be sent), or request (the id and body of a request for the inbox; the message
--   is then only a wake-up).
-- A task that cannot be sent gets a result that says so. An error would leave the script's writes half done.
local function send_attempt(message)
  if message.app then return file_call(message) end
  local refusal = message.refusal or try_to_queue(message)
  if refusal then
    local result = {status = 'REVOKED', result = {exc_type = 'NotSent', exc_message = refusal}}
    -- If the result's key is denied too, the next poll of the schedule reports that.
    redis.pcall('SET', message.result_key, cjson.encode(result), 'PX', config.result_ttl)
  end
  if message.request then keep_request(message.request.id, message.request.body, message.ahead and 0 or now) end
end
