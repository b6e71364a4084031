-- Reads the next tenants of each of a name's groups, as of one moment, so that none is missed as it changes groups.
-- Input: name, after (a tenant's id, or ''), most (for all groups together); and optionally version, state,
--   and except (a version whose current tenants are left out).
-- Result: {how many were asked of each group, the tenants of a group, the tenants of another, ...}.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/versions.lua

local FEWEST = 10

local groups = {}
for _, group in ipairs(call('HKEYS', key('versions', 'counts', input.name))) do
  local version, state = string.match(group, '^(.*)' .. Record.SEPARATOR .. '(.*)$')
  local is_passed_over = version == input.except and state == 'current'
  if (input.version or version) == version and (input.state or state) == state and not is_passed_over then
    groups[#groups + 1] = group
  end
end

local limit = math.max(FEWEST, math.floor(input.most / math.max(#groups, 1)))
local found = {limit}
for _, group in ipairs(groups) do
  -- A space is the byte after the separator.
  local members = call('ZRANGEBYLEX', key('versions', 'groups', input.name),
    '(' .. group .. Record.SEPARATOR .. input.after, '(' .. group .. ' ', 'LIMIT', 0, limit)
  for index, member in ipairs(members) do members[index] = string.sub(member, #group + 2) end
  found[#found + 1] = members
end
return found
