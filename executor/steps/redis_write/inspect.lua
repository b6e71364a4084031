-- Reads what a key contains now, for a write that the server may have lost. It changes nothing.
-- KEYS: the key.
-- ARGV: the write's `holds` (see values.lua); then the name of each of its parts, or for a list the pushed item.
-- Result: {now, the key's expiry, its size, the fingerprint of each part}. The size is
--   for a push, the number of items that equal the pushed one;
--   for a 'whole' write to a key that is now a collection, that collection's length;
--   otherwise 1 if the key exists, and 0 if it does not.
--- @include steps/redis_write/clock.lua
--- @include steps/redis_write/sizes.lua
--- @include steps/redis_write/values.lua

local holds = ARGV[1]
local became_collection = holds == 'whole' and LENGTH_COMMAND[key_type] ~= nil

local function fingerprint_of_part(name)
  if holds == 'list' then
    if key_type == 'list' and call('LPOS', key, name) then return fingerprint_of(name) end
    return ABSENT
  end
  -- A 'whole' write leaves a string or nothing, so there is no need to dump a collection.
  if became_collection then return FOREIGN end
  return fingerprint(holds, name)
end

local function size()
  if holds == 'list' then
    if key_type ~= 'list' then return 0 end
    local item = ARGV[2]
    return #call('LPOS', key, item, 'COUNT', 0)
  end
  if became_collection then return call(LENGTH_COMMAND[key_type], key) end
  return key_type == 'none' and 0 or 1
end

local fingerprints = {}
for index = 2, #ARGV do
  fingerprints[index - 1] = fingerprint_of_part(ARGV[index])
end
return {now, read_expiry(), size(), fingerprints}
