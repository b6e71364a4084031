-- The keys of verifications. store.py describes them.
--- @include ledger/lua/lib/prelude.lua

local function pending_key(id, queue_name)
  return key('verification', id, 'pending', queue_name)
end

local function slots_key(plan_id)
  return key('verifying', plan_id)
end

-- Makes the key last for at least this many more ms.
local function keep_for(name, millis)
  if call('PTTL', name) < millis then call('PEXPIRE', name, millis) end
end
