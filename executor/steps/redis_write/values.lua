-- Reads the values that a write replaces.
-- A write has one or more parts: hash fields, a member, a pushed item, or the key itself (whose name is '').
-- Its `holds` is 'whole' if it replaces or deletes the key, and otherwise the type of the collection that it writes into.
--- @include steps/redis_write/clock.lua
--- @include steps/redis_write/sizes.lua

local key_type = call('TYPE', key).ok

-- Values are compared by fingerprints. These two stand for no value, and for one that no write can have left:
-- the key has another type, or the value is too large.
local ABSENT, FOREIGN = 'absent', 'foreign'

-- Must give the same text as `Write.fingerprint` in record.py. A leading '=' keeps a short value apart from
-- ABSENT and FOREIGN. A longer value is its own fingerprint, which saves copying it.
local function fingerprint_of(value)
  if #value > #FOREIGN and string.sub(value, 1, 1) ~= '=' then return value end
  return '=' .. value
end

-- Spells a score as Python does, because Redis's own spelling differs between versions.
local function canonical_score(text)
  local score = tonumber(text)
  if not score then score = text == 'inf' and math.huge or -math.huge end
  return string.format('%.17g', score)
end

-- Returns the fingerprint of one part as it is now. A value of more than `most_bytes` is not read, and is FOREIGN.
local function fingerprint(holds, name, most_bytes)
  if key_type == 'none' then return ABSENT end
  local field = holds ~= 'whole' and name
  if most_bytes and bytes_of(key_type, field) > most_bytes then return FOREIGN end

  local value
  if holds == 'whole' then
    value = call(key_type == 'string' and 'GET' or 'DUMP', key)
  elseif key_type ~= holds then
    return FOREIGN
  elseif key_type == 'hash' then
    value = call('HGET', key, name)
  elseif key_type == 'set' then
    value = call('SISMEMBER', key, name) == 1 and '1'
  else
    local score = call('ZSCORE', key, name)
    value = score and canonical_score(score)
  end
  if not value then return ABSENT end
  return fingerprint_of(value)
end

local function is_unknown_command(message)
  return message:lower():find('unknown [%a ]*command') ~= nil
end

-- Returns the time at which each hash field expires, or a negative number for a field that does not.
-- Returns an empty list before Redis 7.4, where fields cannot expire.
local function read_field_expiries(names)
  if key_type ~= 'hash' or #names == 0 then return {} end
  local answer = redis.pcall('HPEXPIRETIME', key, 'FIELDS', #names, unpack(names))
  if not answer.err then return answer end
  local message = tostring(answer.err)
  if is_unknown_command(message) then return {} end
  error({err = 'ERR HPEXPIRETIME failed: ' .. message})
end

