-- The index of changes to a tenant.
--- @include ledger/lua/lib/prelude.lua

-- Each Task that has changed this tenant and has not been undone, scored by when it last did.
local function changes(tenant)
  return key('changed', tenant)
end
