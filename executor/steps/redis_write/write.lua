-- One write, unless it arrives after its deadline: by then another plan may have the tenant.
-- KEYS: the key; the plan's marks.
-- ARGV: the deadline in ms, the step's mark, the TTL in ms or 0, 1 if the write can be undone, its id, then the command
--   and its arguments.
local marks, mark, has_ttl, command = KEYS[2], ARGV[2], ARGV[3] ~= '0', ARGV[6]
if now >= tonumber(ARGV[1]) then return 'late' end

-- Only a push does harm when repeated, unless the plan has deleted the list since. That begins a new era.
local push, era = command == 'LPUSH', call('HGET', marks, 'era:' .. key)
if push and era and call('HGET', marks, 'pushed in:' .. mark) == era then return 'ok' end

local expiry = read_expiry()
call(command, key, unpack(ARGV, 7))
if has_ttl then call('PEXPIRE', key, ARGV[3]) end
if push then
  era = era or 0
  call('HSET', marks, 'pushed:' .. mark, ARGV[5], 'pushed in:' .. mark, era, 'era:' .. key, era)
elseif era and command == 'UNLINK' then
  call('HINCRBY', marks, 'era:' .. key, 1)
end

-- Tenants may share a collection, and so its expiry. The first to change that notes it, and the last to be
-- undone puts it back. A hash loses its expiry with its last field.
local emptied = command == 'HDEL' and expiry >= 0 and call('EXISTS', key) == 0
if ARGV[4] == '1' and (emptied or (has_ttl and command ~= 'SET')) then
  if call('HSETNX', marks, 'timed:' .. mark, 1) == 1 then
    call('HINCRBY', marks, 'timers:' .. key, 1)
    call('HSETNX', marks, 'expiry:' .. key, expiry)
  end
  local latest = has_ttl and math.max(read_expiry(), tonumber(call('HGET', marks, 'latest:' .. key) or 0))
  if latest then call('HSET', marks, 'latest:' .. key, latest) end
end
-- The marks are swept away with their plan. The expiry is for a server that is not the ledger's.
call('EXPIRE', marks, 365 * 86400)
return 'ok'
