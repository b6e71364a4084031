-- Opens every script. ARGV[1] is the settings and ARGV[2] the script's input, both as JSON.
-- Redis does not undo a script that fails: check first, then write.

local config = cjson.decode(ARGV[1])
local input = cjson.decode(ARGV[2])
local call = redis.call

local clock = call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)

-- No loop takes more steps than this, so no script holds Redis for long.
local CHUNK = 200

local function key(...)
  return config.namespace .. ':' .. table.concat({...}, ':')
end
