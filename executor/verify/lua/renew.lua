-- Renews the leases on tenants that are being verified, or with `hand_back` ends them.
-- Input: hand_back, leases: {verification id, plan id, queue name, item, slot} for each.
-- Result: for each lease its new end, or 0 if it has expired or its verification has been stopped.
--- @include ledger/lua/lib/prelude.lua
--- @include verify/lua/lib/keys.lua

local ends, lease_end = {}, input.hand_back and now or now + config.lease
for index, lease in ipairs(input.leases) do
  local id, plan_id, queue_name, item, slot = unpack(lease)
  local pending, slots = pending_key(id, queue_name), slots_key(plan_id)
  ends[index] = 0
  if tonumber(call('ZSCORE', slots, slot) or 0) > now and call('ZSCORE', pending, item) then
    call('ZADD', pending, lease_end, item)
    call('ZADD', slots, lease_end, slot)
    keep_for(slots, config.lease)
    ends[index] = lease_end
  end
end
return ends
