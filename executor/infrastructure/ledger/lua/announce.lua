-- Puts TaskProgress events in the feed. They are not history.
-- Input: batches ({plan id, events} each).
for _, batch in ipairs(input.batches) do to_feed('plan', batch[1], 'events', batch[2]) end
return 'ok'
