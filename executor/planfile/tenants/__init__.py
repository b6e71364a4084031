"""Reads tenant lists from files (`file.py`) and from URLs (`url.py`).

Open `file.py` first. A list that may be partial or misread is refused, because a tenant that is left out
would silently miss the change. See docs/reference/plan-file.md#tenants.
"""
