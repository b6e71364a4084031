"""The Redis servers and worker processes that Executor starts by itself.

Open `store.py` first. It chooses between a configured Redis, the private one (`private.py`) and one in memory
(`memory.py`). `worker.py` starts a worker when a command waits for a plan and no worker is running.
"""
