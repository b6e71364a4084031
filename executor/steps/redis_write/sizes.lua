-- Measures a value without reading it.
--- @include steps/redis_write/clock.lua

-- These equal VALUE_BYTES in domain/limits.py and DUMPED_ENTRIES in scripts.py.
local MOST_BYTES, MOST_ENTRIES = 10485760, 50000

local LENGTH_COMMAND = {hash = 'HLEN', list = 'LLEN', set = 'SCARD', zset = 'ZCARD', stream = 'XLEN'}

-- Runs a command that returns a size. Returns 0 if the Redis user may not run it.
local function measure(...)
  return tonumber(redis.pcall(...)) or 0
end

-- Returns about how many bytes the key contains, or one `field` of it if that is given.
local function bytes_of(type_name, field)
  if type_name == 'none' then return 0 end
  if field then
    if type_name ~= 'hash' then return 0 end
    return measure('HSTRLEN', key, field)
  end
  if type_name == 'string' then return measure('STRLEN', key) end

  -- MEMORY USAGE visits every entry, which would block Redis for too long on a large collection.
  local length_command = LENGTH_COMMAND[type_name]
  if length_command and measure(length_command, key) > MOST_ENTRIES then return math.huge end
  -- A collection can take twice as much memory as its data.
  return measure('MEMORY', 'USAGE', key, 'SAMPLES', 0) / 2
end

