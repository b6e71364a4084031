"""Windows and freezes, which say when a tenant may start.

Admission applies them: start at ledger/lua/admission/closures.lua. This folder stores what those rules read
(`openings.py`, `freeze_store.py`), adds and lifts freezes (`freezes.py`), and forecasts a plan's end.
"""
