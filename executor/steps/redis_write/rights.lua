-- Finds a command that a write or its undo needs, and that the Redis user may not run.
--- @include steps/redis_write/clock.lua
--- @include steps/redis_write/values.lua

-- Redis 6.2 has no acl_check_cmd, so there the command is really run. Its arguments must make it change nothing.
local function may_run(...)
  if redis.acl_check_cmd then
    local known, allowed = pcall(redis.acl_check_cmd, ...)
    return known and allowed
  end
  local answer = redis.pcall(...)
  if type(answer) ~= 'table' or not answer.err then return true end
  local message = tostring(answer.err)
  local denied = message:find('user executing the script')
  return not (denied or is_unknown_command(message))
end

local READ_COMMAND = {hash = 'HGET', set = 'SISMEMBER', zset = 'ZSCORE'}
local REMOVE_COMMAND = {hash = 'HDEL', set = 'SREM', zset = 'ZREM'}
-- Redis refuses a command with this argument, but only after it has checked the user's permissions.
local INVALID = 'invalid'

-- Calls `need` with each command that restore.lua runs to put back one part.
-- A member that existed is put back with the write's own command, so that is not listed.
local function need_for_restore(need, holds, part)
  if holds == 'list' then
    need('LREM', key, INVALID, '')
    need('LPOS', key, '', 'RANK', INVALID)
  elseif holds == 'whole' and key_type == 'none' then
    need('GET', key)
    need('UNLINK', key)
  elseif holds == 'whole' and key_type == 'string' then
    need('SET', key, '', INVALID)
  elseif holds == 'whole' then
    need('RESTORE', key, 0, '', INVALID)
  else
    need(READ_COMMAND[holds], key, part.name)
    if part.found == ABSENT then need(REMOVE_COMMAND[holds], key, part.name) end
    if holds == 'hash' then need('HSET', key, '', '', INVALID) end
    if part.expiry then need('HPEXPIREAT', key, INVALID, 'FIELDS', 1, part.name) end
  end
end

-- Returns the first command that the user may not run, or nil.
-- `input` is that of write.lua, with each part's current fingerprint in `found`. `expiry` is the key's.
local function denied_command(marks, input, expiry)
  local denied, checked = nil, {}
  local function need(command, on_key, ...)
    if denied or checked[command .. on_key] then return end
    checked[command .. on_key] = true
    if not may_run(command, on_key, ...) then denied = command end
  end

  -- These follow the write itself, which Redis would not take back if one of them failed.
  need('HSET', marks, '', '', INVALID)
  need('HINCRBY', marks, '', INVALID)
  need('EXPIRE', marks, INVALID)
  if input.ttl then need('PEXPIRE', key, INVALID) end
  if not input.undoable then return denied end

  need('HMGET', marks, '')
  need('HDEL', marks, '')
  for _, part in ipairs(input.parts) do
    need_for_restore(need, input.holds, part)
  end
  if expiry >= 0 then
    need('PEXPIREAT', key, INVALID)
  elseif input.ttl and input.holds ~= 'whole' then
    need('PERSIST', key)
  end
  return denied
end

