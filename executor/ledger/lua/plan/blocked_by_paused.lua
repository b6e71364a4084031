-- Finds the plans whose blocked Tasks all wait for tenants that paused Tasks hold. It stops after a chunk of Tasks.
-- Input: ids, start (how many of the first plan's blocked Tasks have been checked).
-- Result: {the ids found, how many of the given ids have been decided, the `start` for the next call}.
--- @include ledger/lua/lib/prelude.lua

local function is_paused(task_id)
  local counters = task_id and call('HGET', key('task', task_id), 'counters')
  if not counters then return false end
  local paused_by_name = string.find(counters, ' held:', 1, true)
  if paused_by_name then return true end
  local status = string.match(counters, '^[%u_]+')
  if status ~= 'PAUSED' and status ~= 'RESUMING' then return false end
  local plan_id = string.match(task_id, '^(.*)%-')
  return call('HGET', key('plan', plan_id), 'gate') == 'paused'
end

local found, start, left = {}, input.start, CHUNK
for index, id in ipairs(input.ids) do
  local waiters, all_paused = call('ZRANGE', key('plan', id, 'blocked'), start, start + left - 1), true
  local is_last_page = #waiters < left
  for _, waiter in ipairs(waiters) do
    left = left - 1
    local tenant = call('HGET', key('task', waiter), 'tenant')
    all_paused = tenant and is_paused(call('HGET', key('holders'), tenant))
    if not all_paused then break end
  end
  if all_paused and not is_last_page then return {found, index - 1, start + #waiters} end
  if all_paused and start + #waiters > 0 then found[#found + 1] = id end
  if left == 0 then return {found, index, 0} end
  start = 0
end
return {found, #input.ids, 0}
