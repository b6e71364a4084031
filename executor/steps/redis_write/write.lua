-- Makes one write, if the key still contains the values that were journalled.
-- KEYS: the key; the plan's marks.
-- ARGV: the deadline; the JSON below; the fingerprint that each part is expected to have; the command; its
--   arguments after the key.
-- JSON:
--   id, mark, receipt, holds, kind, expiry: as in `Write` (record.py)
--   ttl: the TTL to set, or false
--   undoable: false for a write that is itself part of a rollback
--   parts: for each, its name and its own expiry (a hash field's) or false
-- Result: 'ok'; or, with nothing written,
--   'late': the deadline has passed, so another plan may have the tenant
--   'changed': the key is no longer as it was read
--   'lacks COMMAND': the Redis user may not run a command that the write or its undo needs
--
-- The plan's marks are a hash on the same server as the key. Its fields are:
--   wrote:TOKEN      a receipt: this try of a write has taken effect
--   restored:ID      the result of a restore that has taken effect
--   pushed:MARK      the id of the step's last push
--   pushed in:MARK   the era in which the step pushed
--   era:KEY          how often the plan has deleted the list since it first pushed to it
--   timed:MARK       the step has changed the expiry of a collection
--   timers:KEY       how many such steps have not been undone
--   expiry:KEY       the collection's expiry before the first of them
--   latest:KEY       the latest expiry that the plan has given the collection
--- @include steps/redis_write/clock.lua
--- @include steps/redis_write/sizes.lua
--- @include steps/redis_write/values.lua
--- @include steps/redis_write/rights.lua

local marks = KEYS[2]
local deadline, input = tonumber(ARGV[1]), cjson.decode(ARGV[2])
local mark, parts = input.mark, input.parts
local expected_fingerprints = {unpack(ARGV, 3, 2 + #parts)}
local command, first_argument = ARGV[3 + #parts], 4 + #parts

-- The client may send a script twice.
if call('HGET', marks, input.receipt) then return 'ok' end
if now >= deadline then return 'late' end

local expiry = read_expiry()

local function has_expiry_as_read()
  if expiry == input.expiry then return true end
  -- Two reads of one expiry can differ by a tick of the clock.
  return expiry >= 0 and math.abs(expiry - input.expiry) <= 1
end

-- Tenants may share a collection, so a write into one compares only its own parts.
-- Also stores each part's fingerprint in `found`, for `denied_command`.
local function is_as_read()
  if input.holds == 'list' then return key_type == 'none' or key_type == 'list' end
  if input.holds == 'whole' and (key_type ~= input.kind or not has_expiry_as_read()) then return false end

  local fields = {}
  for index, part in ipairs(parts) do
    part.found = fingerprint(input.holds, part.name, MOST_BYTES)
    if part.found ~= expected_fingerprints[index] then return false end
    if input.holds == 'hash' then fields[index] = part.name end
  end
  for index, field_expiry in ipairs(read_field_expiries(fields)) do
    local time_or_false = field_expiry >= 0 and field_expiry
    if time_or_false ~= parts[index].expiry then return false end
  end
  return true
end

local function leave_receipt()
  call('HSET', marks, input.receipt, 1)
  call('EXPIRE', marks, MARKS_SECONDS)
end

-- Tenants may share a collection, and so its expiry. The first step to change the expiry records the old one, and
-- the last to be undone puts it back.
local function record_expiry_change()
  local is_first_try = call('HSET', marks, 'timed:' .. mark, 1) == 1
  if is_first_try then
    call('HINCRBY', marks, 'timers:' .. key, 1)
    if not call('HGET', marks, 'expiry:' .. key) then call('HSET', marks, 'expiry:' .. key, expiry) end
  end
  if input.ttl then
    local latest = tonumber(call('HGET', marks, 'latest:' .. key) or 0)
    call('HSET', marks, 'latest:' .. key, math.max(read_expiry(), latest))
  end
end

if not is_as_read() then return 'changed' end
local denied = denied_command(marks, input, expiry)
if denied then return 'lacks ' .. denied end

-- A push is the only write that does harm when it is repeated. So a step pushes again only if the plan has
-- deleted the list since, which begins a new era.
local is_push = command == 'LPUSH'
local era = call('HGET', marks, 'era:' .. key)
if is_push and era and call('HGET', marks, 'pushed in:' .. mark) == era then
  leave_receipt()
  return 'ok'
end

call(command, key, unpack(ARGV, first_argument))
if input.ttl then call('PEXPIRE', key, input.ttl) end
if is_push then
  era = era or 0
  call('HSET', marks, 'pushed:' .. mark, input.id, 'pushed in:' .. mark, era, 'era:' .. key, era)
elseif era and command == 'UNLINK' then
  call('HINCRBY', marks, 'era:' .. key, 1)
end

-- A hash loses its expiry when its last field is deleted.
local lost_expiry = command == 'HDEL' and expiry >= 0 and call('TYPE', key).ok == 'none'
local set_collection_ttl = input.ttl and command ~= 'SET'
-- A write that will never be undone is not counted, or the old expiry would never be put back.
if input.undoable and (lost_expiry or set_collection_ttl) then record_expiry_change() end

leave_receipt()
return 'ok'
