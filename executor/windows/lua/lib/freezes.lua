-- `freezes` has each freeze by its id. admission/rules/freeze.lua explains `freezes:rules`.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/feed.lua

local RULES = key('freezes', 'rules')

-- Deletes the freezes that have ended, and the one with `lifted_id`. Returns the rules of the rest.
-- A full Redis stops a script only at its first write, and always allows a delete. So a freeze can be added there too.
local function prune_freezes(lifted_id)
  call('DEL', key('nothing'))
  local kept = {}
  for _, text in ipairs(call('ZRANGE', RULES, 0, -1)) do
    local rule = cjson.decode(text)
    if rule.ends <= now or rule.id == lifted_id then
      call('ZREM', RULES, text)
      call('HDEL', key('freezes'), rule.id)
    else
      kept[#kept + 1] = rule
    end
  end
  return kept
end

local function announce(notice)
  to_feed('notice', notice.id, 'events', notice.events, 'trace', notice.trace)
end
