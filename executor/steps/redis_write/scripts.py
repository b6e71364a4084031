"""Runs a script that must not take effect once the worker's lease has passed."""

from functools import cache
from importlib.resources import files

from executor.application.step import Guard, StepError
from executor.steps.targets import Targets

# Less than the client waits for a reply, so that a write which it has given up on cannot land later.
_ARRIVAL_SECONDS = 2.5


@cache
def source(name: str) -> str:
    return "".join((files(__package__) / f"{part}.lua").read_text("utf-8") for part in ("clock", name))


def run_fenced(name: str, targets: Targets, guard: Guard, plan_id: str, key: str, *arguments: object) -> str:
    marks = f"{targets.namespace}:plan:{plan_id}:marks"
    with targets.redis() as client:
        seconds, micros = client.time()
        deadline = (seconds + micros / 1e6 + min(guard.lease_left(), _ARRIVAL_SECONDS)) * 1000
        answer: str = client.eval(source(name), 2, key, marks, int(deadline), *arguments).decode()
    if answer == "late":
        guard.lease_left()
        raise StepError("Redis: the write arrived too late", transient=True, code="REDIS_UNAVAILABLE")
    return answer
