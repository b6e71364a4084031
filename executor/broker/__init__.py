"""The broker: Celery on Redis, which carries work to the workers.

Celery can lose a message or deliver it twice, so a message is only a hint, and the ledger says what is true.
Start with `app.py`, the Celery app. `dispatch.py` sends the stages of admitted Tasks, `inbox.py` receives
requests from other services, and `user_tasks.py` calls users' own Celery tasks. `apps/` calls those that have
another broker or result backend.
"""
