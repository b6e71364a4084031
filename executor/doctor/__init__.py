"""The checks of `executor doctor`. Each gives findings that are ok, a warning or a fault.

Open `checks.py` first: it checks Executor's own Redis and its workers. `targets.py` checks the connections
and services that steps use.
"""
