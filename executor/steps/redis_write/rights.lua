-- Finds a command that a write or its undo needs, and that the user may not run.

-- Redis 6.2 cannot be asked, so there the command is tried. Its arguments must make it change nothing.
local function may_run(...)
  if redis.acl_check_cmd then
    local known, allowed = pcall(redis.acl_check_cmd, ...)
    return known and allowed
  end
  local answer = redis.pcall(...)
  local message = type(answer) == 'table' and answer.err and tostring(answer.err)
  return not (message and (message:find('user executing the script') or is_unknown_command(message)))
end

local READ = {hash = 'HGET', set = 'SISMEMBER', zset = 'ZSCORE'}
local REMOVE = {hash = 'HDEL', set = 'SREM', zset = 'ZREM'}
-- An argument for which Redis refuses the command.
local INVALID = 'invalid'

-- What restore.lua runs to put back one part. A member that was there needs only the write's own command.
local function needs_of_part(need, holds, part)
  if holds == 'list' then
    need('LREM', key, INVALID, '')
    need('LPOS', key, '', 'RANK', INVALID)
  elseif holds == 'whole' and kind == 'none' then
    need('GET', key)
    need('UNLINK', key)
  elseif holds == 'whole' and kind == 'string' then
    need('SET', key, '', INVALID)
  elseif holds == 'whole' then
    need('RESTORE', key, 0, '', INVALID)
  else
    need(READ[holds], key, part.name)
    if part.found == 'absent' then need(REMOVE[holds], key, part.name) end
    if holds == 'hash' then need('HSET', key, '', '', INVALID) end
    if part.expiry then need('HPEXPIREAT', key, INVALID, 'FIELDS', 1, part.name) end
  end
end

-- `parts` and `expiry` are as they stand now.
local function lacking_command(marks, input, parts, expiry)
  local lacking, checked = nil, {}
  local function need(command, on, ...)
    if lacking or checked[command .. on] then return end
    checked[command .. on] = true
    if not may_run(command, on, ...) then lacking = command end
  end

  -- A script that fails half-way keeps what it has written.
  need('HSET', marks, '', '', INVALID)
  need('HINCRBY', marks, '', INVALID)
  need('EXPIRE', marks, INVALID)
  if input.ttl then need('PEXPIRE', key, INVALID) end
  if not input.undoable then return lacking end

  need('HMGET', marks, '')
  need('HDEL', marks, '')
  for _, part in ipairs(parts) do needs_of_part(need, input.holds, part) end
  if expiry >= 0 then
    need('PEXPIREAT', key, INVALID)
  elseif input.ttl and input.holds ~= 'whole' then
    need('PERSIST', key)
  end
  return lacking
end

