-- Lets a script that handles many Tasks read each field of a shared hash once, and write each such hash once.
-- Those are the hashes of plans, counters and metrics. The script's own code does not change: `call` is replaced.
--- @include ledger/lua/lib/prelude.lua

local redis_call = call
-- For each hash in use: `values` by field, with false for a missing one; and `changed`, the set of unwritten fields.
-- A hash that belongs to one Task is listed as false, because caching it would save nothing.
local hashes = {}
local has_written = false

local function write_back(name)
  local hash, kept, removed = hashes[name], {}, {}
  hashes[name] = nil
  for field in pairs(hash.changed) do
    if hash.values[field] then
      kept[#kept + 1] = field
      kept[#kept + 1] = hash.values[field]
    else
      removed[#removed + 1] = field
    end
  end
  if kept[1] then redis_call('HSET', name, unpack(kept)) end
  if removed[1] then redis_call('HDEL', name, unpack(removed)) end
end

local function read(name, hash, field)
  local value = hash.values[field]
  if value == nil then
    value = redis_call('HGET', name, field)
    hash.values[field] = value
  end
  return value
end

local function write(name, hash, field, value)
  -- A Redis that is full or read-only refuses only a script's first write, so that one is not put off.
  if value and not has_written then
    redis_call('HSET', name, field, value)
    has_written = true
  end
  hash.values[field], hash.changed[field] = value, true
end

local CACHED = {}

function CACHED.HGET(name, hash, field)
  local value = read(name, hash, field)
  return type(value) == 'number' and string.format('%.17g', value) or value
end

function CACHED.HMGET(name, hash, ...)
  local found, values = {...}, hash.values
  for index = 1, #found do
    local value = values[found[index]]
    if value == nil or type(value) == 'number' then value = CACHED.HGET(name, hash, found[index]) end
    found[index] = value
  end
  return found
end

-- Unlike the command, this returns nothing, because counting the new fields would need a read.
function CACHED.HSET(name, hash, field, value, ...)
  write(name, hash, field, value)
  if ... then CACHED.HSET(name, hash, ...) end
end

function CACHED.HINCRBY(name, hash, field, by)
  local sum = (read(name, hash, field) or 0) + by
  write(name, hash, field, sum)
  return sum
end

function CACHED.HDEL(name, hash, field, ...)
  local existed = read(name, hash, field) and 1 or 0
  if existed == 1 then write(name, hash, field, false) end
  return existed + (... and CACHED.HDEL(name, hash, ...) or 0)
end

local OF_ONE_TASK = {task = true, journal = true}
local TAKES_MANY_KEYS = {DEL = true, UNLINK = true, EXISTS = true}

local function cached_call(command, name, ...)
  local cached, hash = CACHED[command], hashes[name]
  if cached and hash == nil then
    hash = not OF_ONE_TASK[string.match(name, '%a+', #KEY_PREFIX + 1)] and {values = {}, changed = {}}
    hashes[name] = hash
  end
  if hash then
    if cached then return cached(name, hash, ...) end
    write_back(name)
  end
  if TAKES_MANY_KEYS[command] and ... then
    for _, other in ipairs({...}) do
      if hashes[other] then write_back(other) end
    end
  end
  return redis_call(command, name, ...)
end

-- Redis's versions differ in what they raise.
local function message_of(raised)
  return type(raised) == 'table' and raised.err or tostring(raised)
end

-- Returns the result of `work`, or its error as the script's. The hashes are written even after an error, because
-- the writes to other keys stay.
local function with_hash_cache(work)
  call = cached_call -- luacheck: ignore 311
  local succeeded, result = pcall(work)
  call = redis_call -- luacheck: ignore 311
  for name, hash in pairs(hashes) do
    if hash then write_back(name) end
  end
  if succeeded then return result end
  return redis.error_reply(message_of(result))
end
