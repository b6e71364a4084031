-- Rule: a Task gets a slot and its tenant only if a worker takes its queue. Others could use them meanwhile.
-- Its kinds are `no_worker` and `unserved_queue`. A worker's registration expires with no write, so this reason
-- is not stored: whoever reads a plan calls `count_workers`.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua

local function count_workers(queue)
  return call('ZCOUNT', key(queue .. 'workers'), now + 1, '+inf')
end

local function has_worker(queue)
  return count_workers(queue) > 0
end

-- Tells whether a partition leads to a named queue that no worker takes. Admission then skips it for all plans.
local function is_unserved(partition)
  return string.find(partition, 'to:') and not has_worker(queue_of(partition))
end

-- A plan with only the usual queues has no other use for its slots, so it need not wait for a worker.
local function waits_for_worker(plan, partition)
  local only_usual_queues = plan.queue_prefixes[1] == '' and not plan.queue_prefixes[2]
  return not only_usual_queues and not has_worker(queue_of(partition))
end
