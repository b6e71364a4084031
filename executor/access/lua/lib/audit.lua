-- The audit log's keys, and its retention.
--- @include ledger/lua/lib/prelude.lua

local entries, head, open = key('audit'), key('audit', 'head'), key('audit', 'open')

-- The oldest few entries, if they have passed their time, as {id, number}.
local function expired()
  local found = {}
  for index, entry in ipairs(call('XRANGE', entries, '-', math.max(now - input.ttl, 0), 'COUNT', 10)) do
    found[index] = {entry[1], tonumber(entry[2][2]) or 0}
  end
  return found
end
