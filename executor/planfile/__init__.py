"""Turns what a user wrote into a plan that can run, or into a list of problems.

`files/` reads the plan, `tenants/` reads its tenant list, and `checks/` validates both. `check.py` joins
them, so open it first. `diff.py` previews what a plan would change, and `schema.py` describes plans to
editors.

The format is in docs/reference/plan-file.md.
"""
