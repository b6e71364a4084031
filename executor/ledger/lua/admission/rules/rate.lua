-- Throttle: a Task needs a token of its plan's `rate` to start. A retry counts as a start.
-- Later stages, rollbacks and hooks need no token.
--
-- A plan has two token buckets: admission takes from one, and the claim from the other. So in any T seconds at
-- most 1 + rate * (T + 0.25) Tasks start, even after a pause or an outage.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/load_task.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/start_order.lua

-- A bucket's field has the time at which it is full again. It contains `burst` ms of the rate.
local ADMISSION_BUCKET = {field = 'admitted_until', burst = 100}
-- This one is larger, so that it stops only the Tasks that bunched up in the broker's queue.
local CLAIM_BUCKET = {field = 'started_until', burst = 250}

local RATE_RULE = {kind = 'rate', checked_at_claim = true}

local function needs_token(task, plan)
  return plan.pace > 0 and task.direction == FORWARD and not (task.begun or task.hook)
end

local function full_at(plan, bucket)
  local stored = math.max(now, tonumber(call('HGET', key('plan', plan.id), bucket.field) or 0))
  local latest = now + bucket.burst + plan.pace
  -- The stored time is too late if the rate has been raised, or the clock has been set back.
  if stored > latest then call('HSET', key('plan', plan.id), bucket.field, latest) end
  return math.min(stored, latest)
end

-- Returns the ms until the bucket has a token, or 0 if it has one.
local function wait_for_token(plan, bucket)
  return math.max(0, math.ceil(full_at(plan, bucket) - bucket.burst - now))
end

local function take_token(plan, bucket)
  call('HSET', key('plan', plan.id), bucket.field, full_at(plan, bucket) + plan.pace)
end

-- Gives back the tokens of a claimed Task that has not started after all. If another Task has taken a token since,
-- the buckets have filled up meanwhile, and there is nothing to give back. Returns whether there was.
function RATE_RULE.give_back(task, plan)
  local hash = key('plan', plan.id)
  if plan.pace == 0 or call('HGET', hash, 'last_paced') ~= task.id then return false end
  call('HDEL', hash, 'last_paced')
  for _, bucket in ipairs({ADMISSION_BUCKET, CLAIM_BUCKET}) do
    call('HSET', hash, bucket.field, full_at(plan, bucket) - plan.pace)
  end
  return true
end

function RATE_RULE.blocks(plan, partition, task)
  if plan.pace == 0 or undoes(partition) then return false end
  if not task then
    local id = first_ready(plan, partition)
    task = id and load_task(id)
  end
  if not (task and needs_token(task, plan)) then return false end
  local wait = wait_for_token(plan, ADMISSION_BUCKET)
  return wait > 0, now + wait
end
