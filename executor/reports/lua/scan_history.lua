-- Reads the next part of a plan's history, and returns only the entries that have an event of a wanted type.
-- Input: id, after (an entry's id, or '0'), types (a map with the wanted types as its keys).
-- Result: {the id of the last entry read, 1 if more may follow or else 0, the wanted entries' events},
--   or {} if the history does not have the entry `after`.
--- @include ledger/lua/lib/prelude.lua

-- An entry may have the events of a whole chunk of Tasks, so the script limits bytes as well as entries.
local PAGE, PAGES, BYTES = 50, 10, 500000
local TYPE = '"type":"'

local function is_wanted(events)
  local _, before = string.find(events, TYPE, 1, true)
  while before do
    if input.types[string.match(events, '^%a*', before + 1)] then return true end
    _, before = string.find(events, TYPE, before, true)
  end
  return false
end

local history, last = key('plan', input.id, 'events'), input.after
if last ~= '0' and not call('XRANGE', history, last, last)[1] then return {} end

local wanted, bytes = {}, 0
for _ = 1, PAGES do
  local entries = call('XRANGE', history, '(' .. last, '+', 'COUNT', PAGE)
  for _, entry in ipairs(entries) do
    local events = entry[2][2]
    if is_wanted(events) then wanted[#wanted + 1] = events end
    last, bytes = entry[1], bytes + #events
  end
  if #entries < PAGE then return {last, 0, wanted} end
  if bytes > BYTES then break end
end
return {last, 1, wanted}
