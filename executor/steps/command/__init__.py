"""`command`: run a program, with no shell. Start with `step.py`.

`fields.py` checks the step, and with `words.py` and `scripts.py` keeps a template's value from becoming an
option or code. `tries.py` records each try. `program.py` runs the program under `supervisor.py`, and
`output.py` takes what it prints.
"""

from executor.steps.command.step import Command

__all__ = ["Command"]
