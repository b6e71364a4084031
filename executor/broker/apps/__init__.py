"""Users' own Celery apps, which `[celery.NAME]` describes: each has its own broker and result backend.

No commit of the ledger can send to such a broker. So a caller records a `Sent` first, and publishes second.
If it is lost in between, the next caller finds the record, and looks for the message.

Start with `app.py`. `session.py` is one connection to the broker, `queues.py` looks into its queues, and
`results.py` and `database.py` read the backend.
"""
