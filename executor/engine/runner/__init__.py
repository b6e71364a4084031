"""What a worker does with one stage.

stage.py claims the stage, and checks.py decides whether it may run. step_loop.py then runs its steps, and
release.py lets go of the Task. An undo runs in the same way, a part at a time: see undo.py.
The Task that watches a wave's gates has no steps: see gates.py.
"""
