local entries, head, open = key('audit'), key('audit', 'head'), key('audit', 'open')

-- A Redis that is full lets a script go on once it has deleted. Refusals must be on record then too.
call('DEL', key('audit', 'nothing'))

-- The oldest few entries, if they have passed their time, as {id, number}.
local function expired()
  local found = {}
  for index, entry in ipairs(call('XRANGE', entries, '-', math.max(now - input.ttl, 0), 'COUNT', 10)) do
    found[index] = {entry[1], tonumber(entry[2][2]) or 0}
  end
  return found
end
