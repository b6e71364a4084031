-- A Task's log is a sorted set of pieces. A member is `START LABEL\nTEXT`, and its score is where the piece ends.
-- START and the score count all the bytes that were printed, so a gap between two pieces shows what was left out.
-- The Task's and the plan's hashes have `log_bytes`, the memory that their logs take. The Task's also has `log_end`.
--- @include ledger/lua/lib/prelude.lua

-- About what Redis needs for a member, beside its text.
local MEMBER_BYTES = 100

local function bytes_of(member)
  return #member + MEMBER_BYTES
end

local function log_bytes_of(hash)
  return tonumber(call('HGET', hash, 'log_bytes') or 0)
end

local function count_log_bytes(plan_id, task_id, by)
  call('HINCRBY', key('task', task_id), 'log_bytes', by)
  call('HINCRBY', key('plan', plan_id), 'log_bytes', by)
end

local function add_piece(plan_id, task_id, start, label, text)
  local member = string.format('%d ', start) .. label .. '\n' .. text
  if call('ZADD', key('log', task_id), start + #text, member) == 1 then
    count_log_bytes(plan_id, task_id, bytes_of(member))
  end
end

local function remove_piece(plan_id, task_id, member)
  call('ZREM', key('log', task_id), member)
  count_log_bytes(plan_id, task_id, -bytes_of(member))
end
