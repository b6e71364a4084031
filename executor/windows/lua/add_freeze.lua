-- Adds a freeze. It holds from this moment, because every start asks for the rules.
-- Input: rule (as JSON), freeze (as it is stored), notice (id, events, trace), most_freezes, most_patterns.
-- Result: {'added'}; {'exists', the stored freeze that has the name}; {'too_many_freezes'}; or {'too_many_patterns'}.
--- @include ledger/lua/lib/prelude.lua
--- @include windows/lua/lib/freezes.lua

local rule, others = cjson.decode(input.rule), prune_freezes()
local patterns = #(rule.patterns or {})
for _, other in ipairs(others) do
  if other.id == rule.id then return {'added'} end
  if other.name == rule.name then return {'exists', call('HGET', key('freezes'), other.id)} end
  patterns = patterns + #(other.patterns or {})
end
if #others >= input.most_freezes then return {'too_many_freezes'} end
if patterns > input.most_patterns then return {'too_many_patterns'} end

call('HSET', key('freezes'), rule.id, input.freeze)
call('ZADD', RULES, rule.ends, input.rule)
announce(input.notice)
return {'added'}
