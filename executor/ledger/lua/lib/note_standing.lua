-- Enters what a Task has made of its tenant in the record of the tenant's versions. See domain/task/standing.py.
--- @include ledger/lua/lib/prelude.lua
--- @include ledger/lua/lib/serial.lua
--- @include ledger/lua/lib/versions.lua

local plans_by_id = {}

-- Returns the plan's name, version and the like; or false if its state is damaged.
local function identity_of(plan_id)
  if plans_by_id[plan_id] == nil then
    local text, order, scheduled = unpack(call('HMGET', key('plan', plan_id), 'state', 'order', 'scheduled'))
    local is_read, stored = pcall(cjson.decode, text or '')
    local plan = is_read and type(stored) == 'table' and type(stored.value) == 'table' and stored.value or {}
    plans_by_id[plan_id] = type(plan.name) == 'string' and type(plan.change_version) == 'string' and {
      name = plan.name, version = plan.change_version, submitter = plan.submitter or '', order = order or 0,
      scheduled = scheduled,
    }
  end
  return plans_by_id[plan_id]
end

-- A version that a person rolls out again becomes the newest again. One that a schedule repeats does not.
local function rank_version(plan)
  if plan.is_ranked then return end
  plan.is_ranked = true
  call('ZADD', key('versions', 'order', plan.name), plan.scheduled and 'NX' or 'GT', plan.order, plan.version)
end

-- `task` has id, plan, tenant and queue_name. `given` has standing (or none), at, resumes (a retry keeps the stages
-- that it had completed), undid (an undo may have acted), own_steps (it did more than restore),
-- forced and withdrawn (a person asked for that undo).
-- `is_past` says that this did not happen just now.
local function note_standing(task, given, is_past)
  local plan, hash = identity_of(task.plan), key('task', task.id)
  if not plan then return end
  local entries, group = Record.load(plan.name, task.tenant)
  local old, standing = Record.remove(entries, task.id), given.standing
  local took, has_changed_tenant, overtaken = unpack(call('HMGET', hash, 'took', 'first_took', 'overtaken'))
  local function latest() return is_past and given.at or serial() end
  if standing == 'stopped' then standing = has_changed_tenant and 'partial' end

  local order
  if standing == 'changing' then
    order = latest()
  elseif took and (has_changed_tenant or standing ~= 'reached') then
    order = tonumber(took)
  else
    order = old and old[Record.STANDING] == standing and old[Record.ORDER] or latest()
  end
  if standing == 'changing' then
    -- `overtaken` is when another version went over the stages that a retry does not run again.
    local at = given.resumes and old and not overtaken and Record.overtaken_at(entries, old)
    if at then call('HSET', hash, 'overtaken', at) end
    if overtaken and not given.resumes then call('HDEL', hash, 'overtaken') end
  elseif given.undid and is_past and old and old[Record.STANDING] == 'partial' then
    -- The entry that the undo went over may have gone since.
    standing, order = 'partial', old[Record.ORDER]
  elseif given.undid and (given.forced or has_changed_tenant) then
    -- The undo may have put old values over a later change. Without force, that is a version which a person recorded.
    local went_over = Record.has_entry_between(entries, order, latest(), not given.forced and 'reached')
    if went_over then standing, order = 'partial', latest() end
  elseif standing == 'reached' and overtaken and order > tonumber(overtaken) then
    standing = 'partial'
  end

  if given.undid and not standing then
    if given.own_steps and Record.version_before(entries, order) == plan.version then standing = 'undone' end
    Record.drop_undone_repeats(entries)
  end

  local was_forgotten = standing and not old and standing ~= 'changing' and Record.is_forgotten(plan.name, task.tenant, order)
  if standing and not was_forgotten then
    Record.insert(entries, Record.new_entry(task.id, plan.version, standing, order, given.at, task.queue_name, plan.submitter))
    if standing == 'reached' then rank_version(plan) end
  end
  Record.save(plan.name, task.tenant, entries, group)
  if is_past then return end
  if given.withdrawn or standing == 'reached' then
    Record.set_withdrawn(plan.name, task.tenant, plan.version, given.withdrawn)
  end
end

-- Fills in the record for a Task that is being upgraded, repaired or restored.
local function note_past_standing(task, given)
  if task.hook then return end
  call('ZADD', key('tenants'), 'NX', 0, task.tenant)
  given.at = given.at or now
  note_standing(task, given, true)
  local hash = key('task', task.id)
  if given.standing then call('HSET', hash, 'standing', given.standing) else call('HDEL', hash, 'standing') end
end
