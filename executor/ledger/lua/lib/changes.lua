-- The index of changes to a tenant, by which plans that meet on it are put in order.
--- @include ledger/lua/lib/prelude.lua

-- Returns the key of the Tasks that have changed the tenant and are not undone. A score is the last change's serial.
-- The `before` and `after` of all plans share one index. See `lock_name` in domain/task/state.py.
local function changes(tenant)
  local hook = string.match(tenant, '^\31(%a+)')
  if hook == 'before' or hook == 'after' then return key('changed', '\31hooks') end
  return key('changed', tenant)
end
