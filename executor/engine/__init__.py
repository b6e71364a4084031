"""Runs plans: submits them, moves them on, and carries out what people ask of them.

`submit.py` starts a plan, `admit.py` sends its Tasks to the workers, and `runner/` runs their stages.
`advance.py` opens waves and ends the plan. `actions.py` has pause, resume, cancel, retry and rollback.

Open `advance.py` first. Any process may run it, because the ledger guards every write.
"""
