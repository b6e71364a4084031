-- Adds up the schedules' statistics.
--- @include ledger/lua/lib/prelude.lua

-- Statistics are a hash with each owner's sums as JSON. A script gathers its changes, and writes each sum once.
local gathered = {}
local function gather(hash, owners, counts, sign)
  gathered[hash] = gathered[hash] or {}
  counts = cjson.decode(counts)
  for _, owner in ipairs(cjson.decode(owners)) do
    local sums = gathered[hash][owner] or cjson.decode(call('HGET', hash, owner) or '{}')
    for counter, number in pairs(counts) do
      local sum = (sums[counter] or 0) + sign * number
      sums[counter] = sum ~= 0 and sum or nil
    end
    gathered[hash][owner] = sums
  end
end

local function write_gathered()
  for hash, owners in pairs(gathered) do
    for owner, sums in pairs(owners) do
      if next(sums) then call('HSET', hash, owner, cjson.encode(sums)) else call('HDEL', hash, owner) end
    end
  end
end
