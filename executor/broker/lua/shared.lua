-- The requests that have no answer, by when each is due for a worker. While one has it, that is the end of its lease.
local requests = key('requests')

-- The list of the highest priority that has a message.
local function first_with_messages(lists)
  if call('EXISTS', unpack(lists)) == 0 then return end
  for _, list in ipairs(lists) do
    if call('LLEN', list) > 0 then return list end
  end
end

-- Queues a wake-up if a request waits and none is queued. Returns whether a request waits.
local function wake_a_worker(lists, wakeup)
  local waiting = first_with_messages(lists) or due(requests, now, 1)[1]
  if waiting and call('LLEN', wakeup.list) == 0 then call('LPUSH', wakeup.list, wakeup.body) end
  return waiting ~= nil
end

-- A full Redis refuses a script only at its first write, and only if that write takes memory. This one changes nothing.
local function go_on_when_full()
  call('PERSIST', requests)
end
