-- Adds text to a Task's log, and keeps that log and the plan's logs within their limits. It needs no lease, because what
-- a step prints after losing its lease is worth reading too.
-- Input:
--   id, plan
--   nonce      by which this call is known if it is sent twice
--   pieces     {start, label, text} for each. `start` counts from the log's present end.
--   limits     piece, task, ending and plan, in bytes; and head_pieces. See ledger/logs.py and domain/limits.py.
-- Result: 'ok'; or 'gone', if the plan has been archived or deleted.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/log_ranks.lua
--- @include ledger/lua/lib/logs.lua

local id, plan_id, limits = input.id, input.plan, input.limits
local hash, log = key('task', id), key('log', id)

local queue_state, last_nonce, stored_end = unpack(call('HMGET', hash, 'place', 'log_nonce', 'log_end'))
if not queue_state or call('HGET', key('plan', plan_id), 'phase') ~= 'live' then return 'gone' end
if last_nonce == input.nonce then return 'ok' end

-- A piece that goes on from a short one is joined to it, so that a slow step's lines do not take a member each.
local function append(start, label, text)
  local last = call('ZRANGE', log, -1, -1)[1]
  if last then
    local last_start, last_label, last_text = string.match(last, '^(%d+) ([^\n]*)\n(.*)$')
    local goes_on = last_label == label and tonumber(last_start) + #last_text == start
    if goes_on and #last_text + #text <= limits.piece then
      remove_piece(plan_id, id, last)
      start, text = tonumber(last_start), last_text .. text
    end
  end
  add_piece(plan_id, id, start, label, text)
end

local function leave_out_the_middle()
  while log_bytes_of(hash) > limits.task do
    local after_head = call('ZRANGE', log, limits.head_pieces, limits.head_pieces + 1)
    if #after_head < 2 then return end
    remove_piece(plan_id, id, after_head[1])
  end
end

local function cut_to_ending(task_id)
  local bytes, kept = 0, 0
  for _, member in ipairs(call('ZREVRANGE', key('log', task_id), 0, math.floor(limits.ending / MEMBER_BYTES))) do
    if kept > 0 and bytes + bytes_of(member) > limits.ending then break end
    bytes, kept = bytes + bytes_of(member), kept + 1
  end
  call('ZREMRANGEBYRANK', key('log', task_id), 0, -kept - 1)
  count_log_bytes(plan_id, task_id, bytes - log_bytes_of(key('task', task_id)))
end

local function remove_log(task_id)
  call('UNLINK', key('log', task_id))
  call('ZREM', key('plan', plan_id, 'logs'), task_id)
  call('HINCRBY', key('plan', plan_id), 'log_bytes', 0 - log_bytes_of(key('task', task_id)))
  call('HDEL', key('task', task_id), 'log_bytes')
end

local function make_room()
  for _ = 1, CHUNK do
    if log_bytes_of(key('plan', plan_id)) <= limits.plan then return end
    local task_id, rank = least_needed_log(plan_id)
    if not task_id then return end
    if rank == LOG_RANKS.spare or rank == LOG_RANKS.needed then
      cut_to_ending(task_id)
      rank_log(plan_id, task_id, rank + 1)
    else
      remove_log(task_id)
    end
  end
end

-- A repair rebuilds a lost Task without its `log_end`.
local base = tonumber(stored_end or call('ZRANGE', log, -1, -1, 'WITHSCORES')[2] or 0)
local log_end = base
for _, piece in ipairs(input.pieces) do
  local start, label, text = unpack(piece)
  append(base + start, label, text)
  log_end = base + start + #text
end
call('HSET', hash, 'log_end', string.format('%d', log_end), 'log_nonce', input.nonce)
rank_log(plan_id, id, LOG_RANKS.needed)
leave_out_the_middle()
make_room()
return 'ok'
