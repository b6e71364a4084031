"""Describes plans and Tasks for people, and says why they wait.

Start with `task_blockers.py` for why a Task is not starting, and with `views.py` for what callers see.
"""
