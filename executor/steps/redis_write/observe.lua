-- Reads a key's type and expiries before a write, and tells whether the old value is too large to journal.
-- KEYS: the key.
-- ARGV: the write's `holds` (see values.lua); then the names of the hash fields to be written, if any.
-- Result: {now, the key's type, its expiry, the fields' expiries, 1 if the old value is too large or else 0}.
--- @include steps/redis_write/clock.lua
--- @include steps/redis_write/sizes.lua
--- @include steps/redis_write/values.lua

local holds, fields = ARGV[1], {unpack(ARGV, 2)}

local bytes = 0
if holds == 'whole' then bytes = bytes_of(key_type) end
for _, field in ipairs(fields) do
  bytes = bytes + bytes_of(key_type, field)
end

local too_large = bytes > MOST_BYTES and 1 or 0
return {now, key_type, read_expiry(), read_field_expiries(fields), too_large}
