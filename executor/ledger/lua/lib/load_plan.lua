-- Reads the fields of a plan that scripts decide by. `plan_fields` in ledger/fields.py writes most of them.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/admission/start_limits.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua

local decoded_queues = {}
local function queue_prefixes_of(queues)
  if not decoded_queues[queues] then
    local prefixes = {}
    for index, name in ipairs(cjson.decode(queues)) do prefixes[index] = queue_prefix_of(name) end
    decoded_queues[queues] = prefixes
  end
  return decoded_queues[queues]
end

-- The result is a snapshot: load the plan again after one of its Tasks has gained or lost a slot.
local function load_plan(id)
  local gate, max_concurrency, in_flight, rank, serial_number, skip, open_until, halted, queues, pace, grouped, held_by =
    unpack(call('HMGET', key('plan', id),
      'gate', 'max_concurrency', 'in_flight', 'rank', 'serial', 'skip', 'open_until', 'halted', 'queues', 'pace', 'grouped',
      'held_by'))
  local plan = {
    id = id,
    -- 'open', 'paused' or 'closed'.
    gate = gate,
    -- The first position whose wave is not open.
    open_until = tonumber(open_until or 0),
    over_budget = halted and true,
    max_concurrency = tonumber(max_concurrency or 0),
    has_slot = tonumber(in_flight or 0) < tonumber(max_concurrency or 0),
    rank = tonumber(rank or LOWEST_RANK),
    serial = tonumber(serial_number or 0),
    -- The plan has `on_conflict: skip`.
    skip = skip == '1',
    queue_prefixes = queue_prefixes_of(queues or '[""]'),
    -- The ms between two starts under `rate`, or 0.
    pace = tonumber(pace or 0),
    -- The plan has `max_concurrency_per`.
    grouped = grouped == '1',
    -- 'hook' or 'gate', if one of those keeps tenants from starting.
    held_by = held_by,
  }
  plan.limit = start_limit(plan)
  return plan
end

-- Returns the forward partition and the undo partition of each of the plan's queues.
local function partitions_of(plan)
  local partitions = {}
  for _, queue_prefix in ipairs(plan.queue_prefixes) do
    partitions[#partitions + 1] = FORWARD .. queue_prefix
    partitions[#partitions + 1] = UNDO .. queue_prefix
  end
  return partitions
end
