-- Puts back what one step wrote. If someone else has written there since, it changes nothing, unless it is forced.
-- KEYS: the key; the plan's marks (see write.lua).
-- ARGV: the deadline; the JSON below; for each part, its name and its old value (for a list, the pushed item);
--   then a list of fingerprints.
-- JSON:
--   id, holds, kind, expiry: as in the `Write` of the step's last try (record.py)
--   marks: the mark of each try
--   receipts: the receipt of each try, or false if one has none
--   lapses_at: the earliest time at which the step's own TTL can end, or false
--   force: put the old values back even over someone else's
--   knows_history: whether `ours` and `back` cover all of the Task's writes to the key, or only this step's last
--   parts: for each,
--     existed, expiry: whether it had a value before, and that value's own expiry or false
--     ours: the values that the Task may have left, as positions in the list of fingerprints
--     back: likewise, the values which show that it is already restored
--     unchanged: whether the step wrote the value that was there anyway
-- Result, once restored:
--   'ok'
--   'taken': the pushed item had already left its list
--   'prolonged': the values are back but the expiry is not, because someone else has extended it
-- Result, with nothing changed:
--   'late': the deadline has passed
--   'changed': someone else has written there
--   'expired': the plan's TTL has removed a collection that would otherwise still exist
--   the parts' fingerprints: one of them is not the step's own, so the caller must try again with `knows_history`
--- @include steps/redis_write/clock.lua
--- @include steps/redis_write/sizes.lua
--- @include steps/redis_write/values.lua

local marks = KEYS[2]
local deadline, input = tonumber(ARGV[1]), cjson.decode(ARGV[2])
local holds, parts = input.holds, input.parts
for index, part in ipairs(parts) do
  part.name, part.value = ARGV[2 * index + 1], ARGV[2 * index + 2]
end
local before_fingerprints = 2 + 2 * #parts

if now >= deadline then return 'late' end
local earlier_result = call('HGET', marks, 'restored:' .. input.id)
if earlier_result then return earlier_result end

local whole = holds == 'whole'
local has_other_type = not whole and key_type ~= 'none' and key_type ~= holds

-- Tells whether the part now has one of the fingerprints at these positions.
local function has_one_of(part, positions)
  for _, position in ipairs(positions) do
    if ARGV[before_fingerprints + position] == part.found then return true end
  end
  return false
end

if holds ~= 'list' then
  -- An earlier release could write more than MOST_BYTES, so a value as long as any argument is read too.
  local most_bytes = MOST_BYTES
  for index = 3, #ARGV do
    most_bytes = math.max(most_bytes, #ARGV[index])
  end

  local fingerprints, all_ours = {}, true
  for index, part in ipairs(parts) do
    part.found = fingerprint(holds, part.name, most_bytes)
    part.is_ours = has_one_of(part, part.ours)
    fingerprints[index] = part.found
    all_ours = all_ours and part.is_ours
  end
  if not (all_ours or input.knows_history) then return fingerprints end
end

-- The marks have a collection's old expiry if some step of the plan has changed it.
local recorded_expiry = not whole and call('HGET', marks, 'expiry:' .. key)
local expiry_before_plan = tonumber(recorded_expiry or input.expiry)
local expired_anyway = key_type == 'none' and expiry_before_plan >= 0 and now >= expiry_before_plan
local own_ttl_ended = input.lapses_at and now >= input.lapses_at
local expired_by_own_ttl = own_ttl_ended and key_type == 'none'

-- Tells whether the step's TTL has removed a collection, with other entries that cannot be brought back.
local function ttl_removed_collection()
  if not (own_ttl_ended and recorded_expiry) then return false end
  local would_still_exist = expiry_before_plan == NO_EXPIRY or now < expiry_before_plan
  if not would_still_exist then return false end
  if key_type == 'none' then return true end
  if holds == 'list' then return false end

  -- The key exists, so someone has either extended it or created it again. If they extended it, the write is
  -- still there.
  for _, part in ipairs(parts) do
    if part.is_ours then return false end
  end
  local last_mark = input.marks[#input.marks]
  return call('HGET', marks, 'timed:' .. last_mark)
end

-- Tells whether the write never arrived, or the server has lost it.
local function was_never_written()
  if not input.receipts or expired_by_own_ttl then return false end
  for _, receipt in ipairs(input.receipts) do
    if call('HGET', marks, receipt) then return false end
  end
  -- Receipts can be evicted, so the written values must be missing too.
  for _, part in ipairs(parts) do
    if part.is_ours and not part.unchanged then return false end
  end
  return true
end

-- Removes the pushed item. Returns false if someone else has taken it from the list.
local function take_back_push()
  local mark, item = input.marks[1], parts[1].value
  local pushed_id, pushed_in_era, era = unpack(
    call('HMGET', marks, 'pushed:' .. mark, 'pushed in:' .. mark, 'era:' .. key))
  if pushed_id ~= input.id then return true end
  if key_type == 'list' and call('LREM', key, 1, item) == 1 then return true end
  local plan_deleted_list = pushed_in_era ~= era
  return plan_deleted_list
end

-- Returns the parts to put back, or nil if someone else has changed one and the restore is not forced.
local function parts_to_put_back()
  local chosen = {}
  for _, part in ipairs(parts) do
    local ours = part.is_ours or expired_by_own_ttl
    local theirs = not (ours or has_one_of(part, part.back) or part.unchanged)
    if theirs and not input.force then return nil end
    if ours or theirs then chosen[#chosen + 1] = part end
  end
  return chosen
end

local function remove_part(part)
  if whole then
    call('UNLINK', key)
  elseif holds == 'hash' then
    call('HDEL', key, part.name)
  elseif holds == 'set' then
    call('SREM', key, part.name)
  else
    call('ZREM', key, part.name)
  end
end

local function write_old_value(part)
  if whole and input.kind == 'string' then
    call('SET', key, part.value)
  elseif whole then
    call('RESTORE', key, 0, part.value, 'REPLACE')
  elseif holds == 'hash' then
    call('HSET', key, part.name, part.value)
    if part.expiry then call('HPEXPIREAT', key, part.expiry, 'FIELDS', 1, part.name) end
  elseif holds == 'set' then
    call('SADD', key, part.name)
  else
    call('ZADD', key, part.value, part.name)
  end
end

local function put_back(chosen)
  for _, part in ipairs(chosen) do
    if part.existed then
      if has_other_type then
        call('UNLINK', key)
        key_type, has_other_type = 'none', false
      end
      write_old_value(part)
    elseif not has_other_type then
      remove_part(part)
    end
  end
  local key_is_new = whole or key_type == 'none'
  if #chosen > 0 and key_is_new and input.expiry >= 0 then call('PEXPIREAT', key, input.expiry) end
end

-- Tells whether someone else has made the collection live longer than the plan did.
local function was_prolonged()
  local CLOCK_SLACK = 100
  local latest, current = tonumber(call('HGET', marks, 'latest:' .. key)), read_expiry()
  if not latest or current == expiry_before_plan then return false end
  if current == NO_EXPIRY then return expiry_before_plan >= 0 end
  return current > latest + CLOCK_SLACK
end

-- Puts back the expiry that the collection had before the plan. Returns false if it leaves someone else's.
local function put_back_expiry()
  if key_type ~= 'none' and not input.force and was_prolonged() then return false end
  if has_other_type then return true end
  if expiry_before_plan >= 0 then
    call('PEXPIREAT', key, expiry_before_plan)
  else
    call('PERSIST', key)
  end
  return true
end

if not input.force and ttl_removed_collection() then return 'expired' end

local result = 'ok'
if holds == 'list' then
  if not take_back_push() then result = 'taken' end
elseif not expired_anyway then
  local chosen = parts_to_put_back()
  if not chosen then return was_never_written() and 'ok' or 'changed' end
  put_back(chosen)
end

-- If tenants share a collection, its old expiry is put back when the last step that changed it is undone.
for _, mark in ipairs(input.marks) do
  local changed_expiry = call('HDEL', marks, 'timed:' .. mark) == 1
  if changed_expiry and call('HINCRBY', marks, 'timers:' .. key, -1) == 0 then
    local expiry_is_back = put_back_expiry()
    if not expiry_is_back and result == 'ok' then result = 'prolonged' end
    call('HDEL', marks, 'timers:' .. key, 'expiry:' .. key, 'latest:' .. key)
  end
end

call('HSET', marks, 'restored:' .. input.id, result)
call('EXPIRE', marks, MARKS_SECONDS)
return result
