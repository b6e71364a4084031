-- Opens every script. ARGV[1] is the settings and ARGV[2] is the script's input, both as JSON.
-- Redis does not undo a script that fails, so each script checks first, and then writes.

-- ledger/connection.py makes the settings. Their durations are in ms.
local config = cjson.decode(ARGV[1])
local input = cjson.decode(ARGV[2])
local call = redis.call

local function read_clock()
  local seconds, microseconds = unpack(redis.call('TIME'))
  return tonumber(seconds) * 1000 + math.floor(tonumber(microseconds) / 1000)
end

-- Redis's time in ms. It is the same throughout a script.
local now = read_clock()

-- No loop takes more steps than this, so that no script blocks Redis for long.
local CHUNK = 200

local KEY_PREFIX = config.namespace .. ':'

-- A stage makes about 90 keys, so short ones are made without a table.
local function key(kind, second, third, ...)
  if second == nil then return KEY_PREFIX .. kind end
  if third == nil then return KEY_PREFIX .. kind .. ':' .. second end
  if ... == nil then return KEY_PREFIX .. kind .. ':' .. second .. ':' .. third end
  return KEY_PREFIX .. table.concat({kind, second, third, ...}, ':')
end
