-- Adds an entry, unless another has taken its place in the chain. Lua has no SHA-256, so the caller hashes.
-- Input: ttl, id, number, previous, kept_from, text, hash, ticket (optional), overdue (only if the ticket is open).
-- Result: 1, or 0 if the head has moved.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/audit.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
local receipt = key('audit', 'receipt', input.id)
local needless = call('EXISTS', receipt) == 1 or (input.overdue and not call('ZSCORE', open, input.ticket))
if not needless then
  if (call('HGET', head, 'hash') or '') ~= input.previous then return 0 end
  for _, entry in ipairs(expired()) do
    if entry[2] < input.kept_from then call('XDEL', entries, entry[1]) end
  end
  call('XADD', entries, '*', 'number', input.number, 'entry', input.text, 'hash', input.hash)
  call('HSET', head, 'number', input.number, 'hash', input.hash, 'kept_from', input.kept_from)
  call('SET', receipt, 1, 'PX', 30000)
end
if input.ticket then call('ZREM', open, input.ticket) end
return 1
