-- A plan's `rate`.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

-- A plan's rate has two token buckets. Each field has the time at which its bucket is full again, and a bucket
-- holds `burst` ms of the rate. The claim's is larger, so that it stops only Tasks that bunched up in the queue.
local ADMITTED, STARTED = {field = 'admitted_until', burst = 100}, {field = 'started_until', burst = 250}

-- `rate` holds back only Tasks that start. Those that go on, and rollbacks, do not wait for it.
local function is_paced(task, plan)
  return plan.pace > 0 and task.direction == FORWARD and not task.begun
end

local function full_at(plan, bucket)
  local stored = math.max(now, tonumber(call('HGET', key('plan', plan.id), bucket.field) or 0))
  local latest = now + bucket.burst + plan.pace
  -- The rate has been raised, or the clock set back.
  if stored > latest then call('HSET', key('plan', plan.id), bucket.field, latest) end
  return math.min(stored, latest)
end

local function wait_for_token(plan, bucket)
  return math.max(0, math.ceil(full_at(plan, bucket) - bucket.burst - now))
end

local function take_token(plan, bucket)
  call('HSET', key('plan', plan.id), bucket.field, full_at(plan, bucket) + plan.pace)
end
