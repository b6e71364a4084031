-- Reads which of a plan's tenants have been changed, and when.
-- Input: id, start and stop (positions, of which stop is left out).
-- Result: the tenant and its state for each position, as one flat JSON list. The state is the time at which
--   its Task completed a change, NOT_STARTED or OTHER. The list is empty if the plan has gone.
--- @include ledger/lua/lib/prelude.lua

local NOT_STARTED, OTHER = 0, -1

-- A completed Task's latest entry in the history is its completion, and an entry's id begins with its time.
local function completed_at(hash)
  local latest = string.sub(call('HGET', hash, 'entries') or '', -40)
  return tonumber(string.match(latest, '(%d+)%-%d+$')) or now
end

-- `counters` begins with the Task's status. See `counters_of` in domain/plan/tally.py.
local function state_of(hash, counters)
  if string.find(counters, '^COMPLETED:') and not string.find(counters, ' skipped:', 1, true) then
    return completed_at(hash)
  end
  return string.find(counters, ' fresh', 1, true) and not string.find(counters, ' to_undo', 1, true)
    and NOT_STARTED or OTHER
end

local rows = {}
for position = input.start, input.stop - 1 do
  local hash = key('task', string.format('%s-%d', input.id, position))
  local tenant, counters = unpack(call('HMGET', hash, 'tenant', 'counters'))
  if not (tenant and counters) then return '[]' end
  rows[#rows + 1] = tenant
  rows[#rows + 1] = state_of(hash, counters)
end
return cjson.encode(rows)
