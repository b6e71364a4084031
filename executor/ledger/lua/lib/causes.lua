-- Groups the Tasks that failed or were cancelled by their causes, for the plan's status.
-- `causes` counts them. `examples` lists them, sorted as text, so that the first Task of a cause can be found.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/count.lua

-- Returns the Task's member of `examples`.
local function example_of(task, cause)
  return cause .. string.format('%06d', task.position)
end

-- Adds the Task to a cause if `by` is 1, and removes it if `by` is -1. The cause may be missing.
local function count_cause(task, cause, by)
  if not cause then return end
  count(key('plan', task.plan, 'causes'), cause, by)
  local examples, member = key('plan', task.plan, 'examples'), example_of(task, cause)
  if by > 0 then
    call('ZADD', examples, 0, member)
  else
    call('ZREM', examples, member)
  end
end
