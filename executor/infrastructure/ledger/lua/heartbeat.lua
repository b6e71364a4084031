-- Renews the locks that are due, whether their Tasks run, wait or are paused.
-- Result: those Tasks' ids.
local ids = due(key('heartbeats'), now)
for _, id in ipairs(ids) do
  if keep_lock(load_task(id)) then
    call('ZADD', key('heartbeats'), now + config.heartbeat, id)
  else
    call('ZREM', key('heartbeats'), id)
  end
end
return ids
