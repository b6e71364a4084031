-- Reads the head of the audit log, which the next entry must follow. It can also record that an action begins.
-- Input: ttl (how long entries are kept, in ms), overdue_after (ms), open_act (optional; the action that begins).
-- Result: {now, the last entry's number, its hash, the first number that is kept, the first number that the next
--   entry will keep, {} or {an action that is overdue, when it began}}.
--- @include ledger/lua/lib/prelude.lua
--- @include access/lua/lib/audit.lua
--- @include access/lua/lib/when_full.lua

go_on_when_full()
if input.open_act then call('ZADD', open_acts, now, input.open_act) end

local number, hash, kept_from = unpack(call('HMGET', head, 'number', 'hash', 'kept_from'))
kept_from = tonumber(kept_from) or 1

local next_kept_from = kept_from
local expired = expired_entries()
if #expired > 0 then next_kept_from = math.max(kept_from, expired[#expired].number + 1) end

local overdue = call('ZRANGEBYSCORE', open_acts, '-inf', now - input.overdue_after, 'WITHSCORES', 'LIMIT', 0, 1)
return {now, tonumber(number) or 0, hash or '', kept_from, next_kept_from, overdue}
