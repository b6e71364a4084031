-- Closure: no Task starts while a freeze covers it.
--
-- `freezes:rules` has each freeze as JSON, scored by its end, so a freeze ends with no write. A rule has id, starts,
-- ends, and optionally scope and patterns. windows/freeze_store.py writes them.
--- @include ledger/lua/lib/prelude.lua

local unended_freezes
local freezes_by_plan = {}

-- Returns nil if the plan's state is damaged. Every freeze then covers the plan.
local function scope_of(plan_id)
  local is_read, state = pcall(cjson.decode, call('HGET', key('plan', plan_id), 'state') or '')
  return is_read and type(state) == 'table' and type(state.value) == 'table' and state.value.scope or nil
end

-- Returns the freezes that cover the plan now or later, except those that it overrides. The last to end is first.
local function freezes_of(plan_id)
  if not unended_freezes then
    unended_freezes = call('ZREVRANGEBYSCORE', key('freezes', 'rules'), '+inf', now + 1)
    for index, text in ipairs(unended_freezes) do unended_freezes[index] = cjson.decode(text) end
  end
  if not unended_freezes[1] then return unended_freezes end
  if not freezes_by_plan[plan_id] then
    local found, overridden, scope = {}, call('HGET', key('plan', plan_id), 'overridden_freezes') or '', nil
    for _, freeze in ipairs(unended_freezes) do
      if freeze.scope then scope = scope or scope_of(plan_id) end
      local is_in_scope = not (freeze.scope and scope) or freeze.scope == scope
      if is_in_scope and not string.find(overridden, freeze.id, 1, true) then found[#found + 1] = freeze end
    end
    freezes_by_plan[plan_id] = found
  end
  return freezes_by_plan[plan_id]
end

-- `parts` are the Lua patterns between a tenant pattern's stars. See windows/lua_patterns.py.
-- Each takes its earliest match, so no pattern can make this backtrack.
local function matches_parts(parts, tenant)
  local position = 1
  for _, part in ipairs(parts) do
    local _, last = string.find(tenant, part, position)
    if not last then return false end
    position = last + 1
  end
  return true
end

local function covers_tenant(freeze, tenant)
  if not freeze.is_expanded then
    -- JSON cannot carry the range of the bytes that continue a character, so \31 stands for it.
    for _, parts in ipairs(freeze.patterns) do
      for index, part in ipairs(parts) do parts[index] = string.gsub(part, '\31', '\128-\191') end
    end
    freeze.is_expanded = true
  end
  for _, parts in ipairs(freeze.patterns) do
    if matches_parts(parts, tenant) then return true end
  end
  return false
end

-- Returns a freeze that is in force for all of the plan's tenants, or nil.
local function freeze_of_plan(plan_id)
  for _, freeze in ipairs(freezes_of(plan_id)) do
    if freeze.starts <= now and not freeze.patterns then return freeze end
  end
end

-- Returns a freeze that is in force for this tenant by one of its patterns, or nil.
local function freeze_of_tenant(plan_id, tenant)
  for _, freeze in ipairs(freezes_of(plan_id)) do
    if freeze.starts <= now and freeze.patterns and covers_tenant(freeze, tenant) then return freeze end
  end
end
