-- A queue's window limits the messages that are sent and not yet claimed.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/ranks.lua
--- @include ledger/lua/lib/run_queue.lua

-- A priority that has been passed over for this many stages, times its rank, gets the next turn.
local AGING_CLAIMS = 4

-- The first plan in a lane's line from this rank on, and its rank.
local function first_in_run_queue(partition, rank)
  local found = call('ZRANGEBYSCORE', key(partition .. 'admissible'), rank * RANK, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
  return found[1], found[1] and math.floor(tonumber(found[2]) / RANK)
end

-- A turn is a claim. Each queue counts them, and notes at which one each priority last had one.
local function claims_since(queue, mark)
  local stored = call('HMGET', key('fleet'), queue .. 'turns', queue .. mark)
  return tonumber(stored[1] or 0) - tonumber(stored[2] or 0)
end

local function note_claims(queue, mark)
  call('HSET', key('fleet'), queue .. mark, call('HGET', key('fleet'), queue .. 'turns') or 0)
end

local function has_aged(queue, rank)
  return claims_since(queue, 'turn' .. rank) >= AGING_CLAIMS * rank
end

-- How many more messages of this rank may be sent, and on what terms.
-- The window holds enough to keep the workers busy, and no more. Lower priorities do not count against it.
-- It is refilled once it is half empty, so that Tasks go out in groups.
local function room(queue, rank)
  local window = math.max(16, 2 * tonumber(call('HGET', key('fleet'), queue .. 'capacity') or 0))
  local sent, last = key(queue .. 'sent'), (rank + 1) * RANK - 1
  local unclaimed = call('ZCOUNT', sent, '-inf', last)
  if unclaimed * 2 <= window then return window - unclaimed end
  local own = call('ZCOUNT', sent, rank * RANK, last)
  if own * 2 > window then return 0 end
  if has_aged(queue, rank) and (own == 0 or claims_since(queue, AGED .. rank) >= window) then return 1, AGED end
  -- A stage's time-out runs on, so one that has begun is not kept waiting for a higher priority.
  return own * 4 <= window and window / 2 - own or 0, IN_STAGE
end
