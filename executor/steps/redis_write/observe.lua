-- Reads a key's type and expiries before a write, and tells whether the old value is too large to journal.
-- KEYS: the key.
-- ARGV: the write's `holds` (see values.lua); then the names of the hash fields to be written, if any.
-- Result: {now, the key's type, its expiry, the fields' expiries, 1 if the old value is too large or else 0, the
--   old values if they are small strings or fields, and otherwise nothing}.
--- @include steps/redis_write/clock.lua
--- @include steps/redis_write/sizes.lua
--- @include steps/redis_write/values.lua

-- A script copies and hashes each string that it meets, so it reads no more than this.
local SMALL_BYTES = 16384

local holds, fields = ARGV[1], {unpack(ARGV, 2)}

local bytes = 0
if holds == 'whole' then bytes = bytes_of(key_type) end
for _, field in ipairs(fields) do
  bytes = bytes + bytes_of(key_type, field)
end

-- The caller reads any other value, and reports it if the Redis user may not.
local function read_if_small()
  if bytes > SMALL_BYTES then return nil end
  local values
  if holds == 'whole' and key_type == 'string' then values = {redis.pcall('GET', key)} end
  if holds == 'hash' and key_type == 'hash' then values = redis.pcall('HMGET', key, unpack(fields)) end
  return values and not values.err and type(values[1]) ~= 'table' and values or nil
end

local too_large = bytes > MOST_BYTES and 1 or 0
return {now, key_type, read_expiry(), read_field_expiries(fields), too_large, read_if_small()}
