-- Reserves a plan for a restore. If the restore stalls for a lease, sweeping deletes what it has written.
-- Input: id, restorer (the restore's token), entry (the last entry of the history in the file), fields (the names
--   and values of the plan's hash).
-- Result: 'ok'; 'live', if the plan is there already; 'busy', if another restore has reserved it; 'sweep', if what is
--   left of it must be swept first; or {file}, if the plan has since been archived in that newer file.
--- @include ledger/lua/lib/prelude.lua

-- Returns a text that sorts as the entry's id does.
local function sortable(entry)
  local time, number = string.match(entry, '(%d+)-(%d+)')
  return string.format('%020d%020d', tonumber(time), tonumber(number))
end

local plan = key('plan', input.id)
local phase, restorer, archived_at, file = unpack(call('HMGET', plan, 'phase', 'restorer', 'archived_at', 'file'))
if phase == 'live' then return 'live' end
if restorer == input.restorer then return 'ok' end
if restorer and tonumber(call('ZSCORE', key('sweeps'), input.id) or 0) > now then return 'busy' end

local is_swept = phase == 'archived' and not restorer and call('EXISTS', key('plan', input.id, 'events')) == 0
if phase and not is_swept then
  call('ZADD', key('sweeps'), now, input.id)
  return 'sweep'
end
if archived_at and sortable(archived_at) > sortable(input.entry) then return {file} end

call('HSET', plan, 'phase', 'archived', 'restorer', input.restorer, unpack(input.fields))
call('HDEL', plan, 'swept')
call('ZADD', key('sweeps'), now + config.lease, input.id)
return 'ok'
