-- Stores why a partition's ready Tasks wait, in the plan's field `throttle:PARTITION`.
-- Its value is a rule's kind, and after a space the time at which the delay ends, if there is one. It is empty if
-- no rule delays the partition.
--
-- Admission stores the reason when it takes a partition out of the run queue. Whatever could change the reason
-- stores it again at once, because admission may not come back for as long as the broker's queue is full.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/throttles.lua

-- What this script has stored already, by plan and field.
local stored_throttles = {}

local function throttle_text(kind, ends_at)
  if ends_at then return string.format('%s %.0f', kind, ends_at) end
  return kind or ''
end

-- Makes admission try the plan again at this time.
local function try_again_at(plan, time)
  call('ZADD', key('paced'), 'LT', time, plan.id)
end

-- Applies the throttles to these partitions, and stores the reasons.
local function store_throttles(plan, partitions, next_task)
  local fields = {}
  for _, partition in ipairs(partitions) do
    local kind, ends_at = find_throttle(plan, partition, next_task)
    local field, text = 'throttle:' .. partition, throttle_text(kind, ends_at)
    if ends_at then try_again_at(plan, ends_at) end
    if stored_throttles[plan.id .. field] ~= text then
      stored_throttles[plan.id .. field] = text
      fields[#fields + 1] = field
      fields[#fields + 1] = text
    end
  end
  -- A plan whose fields are lost has no gate, and a reason alone must not bring its hash back.
  if fields[1] and plan.gate then call('HSET', key('plan', plan.id), unpack(fields)) end
end
