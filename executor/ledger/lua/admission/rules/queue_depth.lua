-- Rule: a Task is sent only if the broker's queue has room for it. The rest of the backlog stays in the ledger.
-- Its kind is `free_worker`. The stored reason is the queue state `runnable` or `sent`, or a ready Task's lack of
-- any other reason.
--
-- A queue's depth is the number of unclaimed messages that it may contain: enough to keep its workers busy.
-- Lower priorities do not count against a higher one's depth.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/ranks.lua

local SMALLEST_DEPTH = 16
-- A depth is twice its workers' capacity, up to this size. Beyond that it is half their capacity: many slots do not
-- fall free at one moment, and an urgent message waits behind all that are queued.
local FULL_DEPTH = 128
-- A priority has aged once it has been passed over for this many claims, times its rank: 8 for high, 12 for
-- normal and 16 for low. It then sends one Task, behind those that are queued. So `low` gets about one stage in
-- 30 of a small saturated fleet, and one in 200 of a fleet with 100 slots.
local AGING_CLAIMS = 4

-- Each queue counts its claims in the field `turns`. A mark is a field that has that count as it once was.
local function claims_since(queue, mark)
  local claims, marked = unpack(call('HMGET', key('fleet'), queue .. 'turns', queue .. mark))
  return tonumber(claims or 0) - tonumber(marked or 0)
end

local function has_aged(queue, rank)
  return claims_since(queue, 'turn' .. rank) >= AGING_CLAIMS * rank
end

-- Returns how many more messages of this rank may be sent. If higher priorities fill the queue, it also returns
-- the terms of the exception: AGED, or IN_STAGE.
local function room(queue, rank)
  local capacity = tonumber(call('HGET', key('fleet'), queue .. 'capacity') or 0)
  local depth = math.max(SMALLEST_DEPTH, math.min(2 * capacity, FULL_DEPTH), 2 * math.floor(capacity / 4))
  local sent, last_score = key(queue .. 'sent'), (rank + 1) * RANK - 1
  local unclaimed = call('ZCOUNT', sent, '-inf', last_score)
  -- The queue is refilled only once it is half empty, so that Tasks go out in groups.
  if unclaimed * 2 <= depth then return depth - unclaimed end

  local own = call('ZCOUNT', sent, rank * RANK, last_score)
  if own * 2 > depth then return 0 end
  if has_aged(queue, rank) and (own == 0 or claims_since(queue, AGED .. rank) >= depth) then return 1, AGED end
  -- A stage's time-out keeps running, so a stage that has begun does not wait for a higher priority.
  if own * 4 <= depth then return depth / 2 - own, IN_STAGE end
  return 0, IN_STAGE
end
