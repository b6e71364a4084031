-- Finds waiting requests, and wakes a worker for them.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/sorted_sets.lua
--- @include broker/lua/lib/requests.lua

-- Returns the first of the lists that contains a message.
local function first_with_messages(lists)
  if call('EXISTS', unpack(lists)) == 0 then return end
  for _, list in ipairs(lists) do
    if call('LLEN', list) > 0 then return list end
  end
end

-- Queues a wake-up if a request is waiting and no wake-up is queued. Returns whether a request is waiting.
local function wake_a_worker(lists, wakeup)
  local waiting = first_with_messages(lists) or due(requests, now, 1)[1]
  if waiting and call('LLEN', wakeup.list) == 0 then call('LPUSH', wakeup.list, wakeup.body) end
  return waiting ~= nil
end
