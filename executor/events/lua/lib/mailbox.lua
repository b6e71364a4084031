-- A subscription's mailbox holds events that have been read off the feed and are not handled yet.
-- Each owner (a Task, a plan or a schedule) has a line of them, and only the first of a line is handed out.
-- An owner with a line is in `ready`, by its first event's number; or in `taken`, until a lease or back-off ends.
--- @include ledger/lua/lib/prelude.lua

local function mailbox(...)
  return key('subscription', input.name, ...)
end
