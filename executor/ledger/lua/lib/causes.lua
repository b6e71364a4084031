-- Groups the Tasks that fell short by their causes.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua

local function example_of(task, cause)
  return cause .. string.format('%06d', task.position)
end

local function count_cause(task, cause, by)
  if not cause then return end
  count(key('plan', task.plan, 'causes'), cause, by)
  local member = example_of(task, cause)
  if by > 0 then
    call('ZADD', key('plan', task.plan, 'examples'), 0, member)
  else
    call('ZREM', key('plan', task.plan, 'examples'), member)
  end
end
