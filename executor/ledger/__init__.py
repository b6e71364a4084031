"""The ledger stores what is true about every plan, in Redis. README.md lists its keys and scripts.

Start with `plans.py` and `tasks.py`. The rules by which a Task may start are in `lua/admission/rules/`.
"""
