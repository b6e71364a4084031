"""Reading events, and delivering them to subscribers and webhooks.

Every change of a plan, a Task or a schedule is stored as events, in the streams that `streams.py` describes.
Start with `history.py`, which reads them. `subscription.py` is a durable consumer, whose events wait in a
`mailbox.py`, and `webhooks.py` posts them over HTTP, on the threads of `sender.py`. To rebuild a plan from
its events, see `executor.replay`.
"""
