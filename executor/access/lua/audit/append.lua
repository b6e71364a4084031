-- Appends an entry to the audit log, unless another entry has been appended since the caller read the head.
-- Lua has no SHA-256, so the caller computes the hash.
-- Input: ttl, id (the act's), number, previous (the head's hash), kept_from, text, hash,
--   open_act (optional; the action that this entry closes), only_if_open (append nothing if it is closed already).
-- Result: 1, or 0 if the head has moved.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/audit.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
-- The receipt makes the script safe to send twice, and lets several processes report one act.
local RECEIPT_MILLIS = 30000
local receipt = key('audit', 'receipt', input.id)
local is_repeat = call('EXISTS', receipt) == 1
local is_closed = input.only_if_open and not call('ZSCORE', open_acts, input.open_act)

if not is_repeat and not is_closed then
  local last_hash = call('HGET', head, 'hash') or ''
  if last_hash ~= input.previous then return 0 end
  for _, entry in ipairs(expired_entries()) do
    if entry.number < input.kept_from then call('XDEL', entries, entry.id) end
  end
  call('XADD', entries, '*', 'number', input.number, 'entry', input.text, 'hash', input.hash)
  call('HSET', head, 'number', input.number, 'hash', input.hash, 'kept_from', input.kept_from)
  call('SET', receipt, 1, 'PX', RECEIPT_MILLIS)
end
if input.open_act then call('ZREM', open_acts, input.open_act) end
return 1
