-- The index of changes to a tenant, by which plans that meet on it are put in order.
--- @include ledger/lua/lib/prelude.lua

-- Returns the key of the Tasks that have changed the tenant and are not undone. A score is the last change's serial.
local function changes(tenant)
  return key('changed', tenant)
end
