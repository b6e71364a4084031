-- Reserves a plan for a restore. If that stalls for a lease, sweeping takes back what it wrote.
-- Input: id, restorer, entry (the last of the file), fields.
-- Result: 'ok', 'live', 'busy', 'sweep' (do that first), or {the file of a later archive}.
--- @include ledger/lua/lib/prelude.lua

local plan = key('plan', input.id)
local phase, restorer, archived_at, file = unpack(call('HMGET', plan, 'phase', 'restorer', 'archived_at', 'file'))
if phase == 'live' then return 'live' end
if restorer == input.restorer then return 'ok' end
if restorer and tonumber(call('ZSCORE', key('sweeps'), input.id) or 0) > now then return 'busy' end
if phase and (phase ~= 'archived' or restorer or call('EXISTS', key('plan', input.id, 'events')) == 1) then
  call('ZADD', key('sweeps'), now, input.id)
  return 'sweep'
end
local function order_of(entry)
  local time, number = string.match(entry, '(%d+)-(%d+)')
  return string.format('%020d%020d', tonumber(time), tonumber(number))
end
if archived_at and order_of(archived_at) > order_of(input.entry) then return {file} end

call('HSET', plan, 'phase', 'archived', 'restorer', input.restorer, unpack(input.fields))
call('HDEL', plan, 'swept')
call('ZADD', key('sweeps'), now + config.lease, input.id)
return 'ok'
