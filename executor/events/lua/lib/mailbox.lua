-- A subscription's mailbox contains the events that have been read from the feed and are not handled yet.
-- Each owner (a Task, a plan or a schedule) has a queue, `line:OWNER`, and only its first event is handed out.
-- An item of a queue is the event's number in the mailbox, a space, and the event.
-- An owner whose queue is not empty is in one of two sorted sets:
--   `ready`, by the number of its first event; or `taken`, by the time at which a lease or a back-off ends.
--- @include ledger/lua/lib/prelude.lua

local function mailbox(...)
  return key('subscription', input.name, ...)
end
