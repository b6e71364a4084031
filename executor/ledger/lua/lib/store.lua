-- Writes and removes the fields of a hash, in at most two commands.
--- @include ledger/lua/lib/prelude.lua

-- `fields` has names and values, alternating. A value of false removes its field. The table is overwritten.
local function store(hash, fields)
  local kept, removed = 0, {}
  for index = 1, #fields, 2 do
    local name, value = fields[index], fields[index + 1]
    if value then
      fields[kept + 1], fields[kept + 2] = name, value
      kept = kept + 2
    else
      removed[#removed + 1] = name
    end
  end
  call('HSET', hash, unpack(fields, 1, kept))
  if removed[1] then call('HDEL', hash, unpack(removed)) end
end
