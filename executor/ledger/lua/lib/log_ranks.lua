-- `plan:ID:logs` lists a plan's logs in the order in which they make room: by rank, and within a rank the oldest first.
-- A whole log is first cut to its ending, which raises its rank by one. A log that was cut already is removed.
--- @include ledger/lua/lib/prelude.lua

-- A log is spare once its Task has ended without a failure or a cancel. All spare logs go before another is touched.
local LOG_RANKS = {spare = 0, spare_and_cut = 1, needed = 2, needed_and_cut = 3}
-- This is more than any time in ms.
local LOG_RANK_STEP = 1e13

local function rank_log(plan_id, task_id, rank)
  call('ZADD', key('plan', plan_id, 'logs'), string.format('%.0f', rank * LOG_RANK_STEP + now), task_id)
end

-- Returns the id of the Task whose log is the next to make room, and that log's rank.
local function least_needed_log(plan_id)
  local task_id, score = unpack(call('ZRANGE', key('plan', plan_id, 'logs'), 0, 0, 'WITHSCORES'))
  return task_id, score and math.floor(tonumber(score) / LOG_RANK_STEP)
end
