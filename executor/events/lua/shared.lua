-- A subscription's mailbox holds events that have been read off the feed and are not handled yet.
-- Each owner (a Task, a plan or a schedule) has a line of them, and only the first of a line is handed out.
-- An owner with a line is in `ready`, by its first event's number; or in `taken`, until a lease or back-off ends.

local function mailbox(...)
  return key('subscription', input.name, ...)
end

local function make_ready(owner)
  local head = call('LINDEX', mailbox('line', owner), 0)
  if head then call('ZADD', mailbox('ready'), tonumber(string.match(head, '^%d+')), owner) end
end

local function post(owner, event)
  call('HINCRBY', mailbox(), 'waiting', 1)
  local number = call('HINCRBY', mailbox(), 'posted', 1)
  if call('RPUSH', mailbox('line', owner), string.format('%d ', number) .. event) == 1 then make_ready(owner) end
end

local function first_event(owner)
  local head = call('LINDEX', mailbox('line', owner), 0)
  return string.sub(head, string.find(head, ' ', 1, true) + 1)
end

-- `tokens` has each lease's token by its owner, and the other way round.
local function forget_token(owner)
  local token = call('HGET', mailbox('tokens'), owner)
  if token then call('HDEL', mailbox('tokens'), owner, '#' .. token) end
end
