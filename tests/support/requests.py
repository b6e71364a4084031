"""Sends submit requests to the control queue, and stops a worker at a chosen point in one."""

import time
from pathlib import Path

from tests.support.plans import plan
from tests.support.waiting import until

QUEUE = "executor.control"
SUBMIT = "executor.submit_plan"
GATED = {"app": "tests.support.gated_worker", "env": {"PYTHONPATH": str(Path(__file__).parents[2])}}


def submit(app, name="it", **options):
    return app.send_task(SUBMIT, [plan(name=name)], queue=QUEUE, **options)


class Gate:
    """Stops requests in a gated worker, `before` their work or `after` it."""

    def __init__(self, where):
        self._folder = Path(where)
        self._folder.mkdir()

    def reached(self, count=1):
        """Waits until `count` requests are at the gate, and returns the ids of their processes."""
        until(lambda: len(list(self._folder.iterdir())) >= count)
        return [int(file.name.partition("-")[0]) for file in self._folder.iterdir()]

    def open(self):
        self._folder.rename(f"{self._folder}-{time.monotonic_ns()}")
