-- Whether a group has used up its slots.
--- @include ledger/lua/lib/prelude.lua

local function full_group(plan_id, groups)
  for group, cap in string.gmatch(groups or '', '((%d+):%S+)') do
    if tonumber(call('HGET', key('plan', plan_id, 'groups'), group) or 0) >= tonumber(cap) then return group end
  end
end
