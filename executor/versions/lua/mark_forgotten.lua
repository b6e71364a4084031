-- Notes when records were forgotten, so that a repair or a restore of an older plan does not bring them back.
-- Input: name ('' for all), tenants ({''} for all).
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/versions.lua

local order = serial()
for _, tenant in ipairs(input.tenants) do
  call('HSET', key('versions', 'forgotten'), Record.forgotten_field(input.name, tenant), order)
  if input.name == '' and call('EXISTS', key('tenant', tenant)) == 1 then
    call('ZADD', key('tenants'), 0, tenant)
  elseif input.name == '' then
    call('ZREM', key('tenants'), tenant)
  end
end
return 'ok'
