-- `alarms` lists the plans that a window or a freeze holds up, each by when admission is to look at it again.
-- A plan has one entry however many of its Tasks sleep, so they cost an idle fleet nothing.
--- @include ledger/lua/lib/prelude.lua

-- Stands for the end of a wait that time alone does not end. ledger/closures.py has the same number.
local NEVER = 1e15

local function set_alarm(plan_id, time)
  call('ZADD', key('alarms'), 'LT', time, plan_id)
end
