-- Reads a few fields of the next dead letters, in the order of their ids as text.
-- Input: after and before, as ZRANGEBYLEX takes them; limit.
-- Result: {id, cause, version} for each, as one JSON text, which Python reads faster.
--- @include ledger/lua/lib/prelude.lua

local rows = {}
for index, id in ipairs(call('ZRANGEBYLEX', key('dead'), input.after, input.before, 'LIMIT', 0, input.limit)) do
  local cause, version = unpack(call('HMGET', key('task', id), 'cause', 'version'))
  rows[index] = {id, cause, version}
end
return cjson.encode(rows)
