"""Enables a reminder that fires every second, disables it, and shows what happened."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from examples.reminders.service import Reminder, disable, enable, remove
from examples.shell import executor, private_client
from executor import Client

_ROOT = Path(__file__).parents[2]


@contextmanager
def _celery(arguments: str, **variables: str) -> Iterator[None]:
    command = [sys.executable, "-W", "ignore", "-m", "celery", "--quiet", *arguments.split()]
    with subprocess.Popen(command, cwd=_ROOT, env={**os.environ, **variables}) as process:
        try:
            yield
        finally:
            process.terminate()


def main() -> int:
    reminder = Reminder("r-1", "ada", "Stand up and stretch", "* * * * * *", "Europe/London")
    with private_client(Path(__file__).parent) as client:
        # Celery has its own name for a Unix socket.
        url = client.redis_url.replace("unix://", "redis+socket://")
        service = "-A examples.reminders.service worker --pool=solo --queues=reminders --without-mingle"
        with _celery("-A beat beat"), _celery(service, REMINDERS_REDIS=url):
            schedule = enable(client, reminder)
            try:
                print(f"Enabled: {schedule.cron_in_words}. Waiting for it to fire twice.")
                _await(lambda: _successes(client, schedule.id) >= 2)
                disable(client, reminder)
                _await(lambda: not client.schedules.get(schedule.id).open_executions)
                print("Disabled:", client.schedules.get(schedule.id).status)
                return executor("schedule", "history", schedule.id)
            finally:
                remove(client, reminder)


def _successes(client: Client, schedule_id: str) -> int:
    return sum(execution.status == "SUCCESS" for execution in client.schedules.history(schedule_id))


def _await(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("Beat or the service's worker has not started.")
        time.sleep(0.1)


if __name__ == "__main__":
    sys.exit(main())
