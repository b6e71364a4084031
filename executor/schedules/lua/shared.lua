-- With no word from any beat for this long, there has been downtime.
local DOWNTIME = 3000

-- Since when some beat has been running, or nil if none is.
local function watched_since()
  local stored = call('HMGET', key('beat'), 'seen', 'since')
  return stored[1] and now - tonumber(stored[1]) <= DOWNTIME and tonumber(stored[2]) or nil
end

-- The result of a script that reads schedules: {now, watched since or -1, next_in or -1, {{id, state}, ...}}.
local function found(ids, next_in)
  local schedules = {}
  for _, id in ipairs(ids) do
    local state = call('HGET', key('schedule', id), 'state')
    if state then schedules[#schedules + 1] = {id, state} end
  end
  return {now, watched_since() or -1, next_in or -1, schedules}
end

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
