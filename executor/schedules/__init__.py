"""Schedules, which start a plan or a Celery task at the times of a cron expression.

Their rules are in `executor.domain.schedule`; this folder stores them and applies those rules. Start with
`tick.py`, which fires what is due. `follow.py` finds out how an execution ended, and `plans.py` submits its
plan. `manage.py` creates and changes schedules, after `check.py` has validated them. `relay.py` sends the
tasks of named Celery apps.
"""
