-- Writes and removes the fields of a hash.
--- @include ledger/lua/lib/prelude.lua

-- Takes names and values in turn. A value of false removes its field.
local function store(hash, fields)
  local kept, removed = 0, {}
  for index = 1, #fields, 2 do
    if fields[index + 1] then
      fields[kept + 1], fields[kept + 2] = fields[index], fields[index + 1]
      kept = kept + 2
    else
      removed[#removed + 1] = fields[index]
    end
  end
  call('HSET', hash, unpack(fields, 1, kept))
  if removed[1] then call('HDEL', hash, unpack(removed)) end
end
