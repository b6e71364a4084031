-- The audit log's keys, and its retention.
--- @include ledger/lua/lib/prelude.lua

local entries, head = key('audit'), key('audit', 'head')
-- The actions that have begun and have no outcome yet, by when they began.
local open_acts = key('audit', 'open')

-- Returns up to ten of the oldest entries that are older than `input.ttl`, each as {id = ..., number = ...}.
local function expired_entries()
  local found = {}
  for index, entry in ipairs(call('XRANGE', entries, '-', math.max(now - input.ttl, 0), 'COUNT', 10)) do
    -- The number is an entry's first field.
    local id, fields = entry[1], entry[2]
    found[index] = {id = id, number = tonumber(fields[2]) or 0}
  end
  return found
end
