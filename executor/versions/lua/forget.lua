-- Deletes tenants' records of one name. The entry of a Task that is changing its tenant just now stays.
-- Input: name, tenants.
-- Result: 'ok'.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/versions.lua

for _, tenant in ipairs(input.tenants) do
  local entries, group = Record.load(input.name, tenant)
  local kept = {}
  for _, entry in ipairs(entries) do
    if entry[Record.STANDING] == 'changing' then kept[#kept + 1] = entry end
  end
  Record.save(input.name, tenant, kept, group)
  call('HDEL', key('versions', 'withdrawn', input.name), tenant)
end
if call('EXISTS', key('versions', 'records', input.name)) == 0 then
  call('SREM', key('versions', 'names'), input.name)
  call('UNLINK', key('versions', 'order', input.name), key('versions', 'withdrawn', input.name))
end
return 'ok'
