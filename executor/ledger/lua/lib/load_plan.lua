-- Reads the fields of a plan that scripts decide by.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/partitions.lua
--- @include ledger/lua/lib/ranks.lua

-- More than any position.
local AHEAD = 1e6

local decoded = {}
local function queue_prefixes_of(queues)
  if not decoded[queues] then
    decoded[queues] = cjson.decode(queues)
    for index, name in ipairs(decoded[queues]) do decoded[queues][index] = queue_prefix_of(name) end
  end
  return decoded[queues]
end

local function load_plan(id)
  local stored = call('HMGET', key('plan', id),
    'gate', 'max_concurrency', 'in_flight', 'rank', 'serial', 'skip', 'open_until', 'halted', 'queues', 'pace', 'grouped')
  return {
    id = id,
    gate = stored[1],
    max_concurrency = tonumber(stored[2] or 0),
    has_slot = tonumber(stored[3] or 0) < tonumber(stored[2] or 0),
    rank = tonumber(stored[4] or LOWEST_RANK),
    serial = tonumber(stored[5] or 0),
    skip = stored[6] == '1',
    -- A forward Task may start if its turn comes before this.
    limit = stored[1] ~= 'open' and -3 * AHEAD or stored[8] and 0 or tonumber(stored[7]),
    queue_prefixes = queue_prefixes_of(stored[9] or '[""]'),
    pace = tonumber(stored[10] or 0),
    grouped = stored[11] == '1',
  }
end

local function partitions_of(plan)
  local partitions = {}
  for _, queue_prefix in ipairs(plan.queue_prefixes) do
    partitions[#partitions + 1] = FORWARD .. queue_prefix
    partitions[#partitions + 1] = UNDO .. queue_prefix
  end
  return partitions
end
