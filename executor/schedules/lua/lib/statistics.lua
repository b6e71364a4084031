-- Adds up the statistics of schedules. They are a hash with the sums of each owner, as JSON.
-- A script first gathers all its changes, so that it writes each owner's sums only once.
--- @include ledger/lua/lib/prelude.lua

local gathered = {}

-- Adds a schedule's counts to the sums of its owners, or subtracts them if `sign` is -1. Both come as JSON.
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
