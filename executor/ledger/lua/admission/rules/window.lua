-- Closure: a Task starts only while its tenant's window is open. A plan's windows are numbered from 1.
--
-- Lua knows no time zones, so windows/openings.py stores each window's coming openings, as `FROM-UNTIL` in ms.
-- A window whose openings have run out is closed until they are renewed.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/alarms.lua

-- Returns when the window opens, or false if it is open or overridden.
local function window_opens_at(plan_id, number)
  if call('HGET', key('plan', plan_id), 'any_time') then return false end
  local openings = call('HGET', key('plan', plan_id, 'openings'), number) or ''
  for opens, closes in string.gmatch(openings, '(%d+)%-(%d+)') do
    if now < tonumber(closes) then return now < tonumber(opens) and tonumber(opens) end
  end
  return NEVER
end
