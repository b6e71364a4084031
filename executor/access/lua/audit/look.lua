-- Notes an action that begins, if there is one, and tells what the next entry is to follow.
-- Input: ttl, patience, ticket (optional).
-- Result: {now, number, hash, kept_from, what kept_from may become, {a ticket that is overdue, its time}}.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/audit.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
if input.ticket then call('ZADD', open, now, input.ticket) end
local stored, old = call('HMGET', head, 'number', 'hash', 'kept_from'), expired()
local kept_from = tonumber(stored[3]) or 1
return {
  now, tonumber(stored[1]) or 0, stored[2] or '', kept_from, math.max(kept_from, old[1] and old[#old][2] + 1 or 1),
  call('ZRANGEBYSCORE', open, '-inf', now - input.patience, 'WITHSCORES', 'LIMIT', 0, 1),
}
