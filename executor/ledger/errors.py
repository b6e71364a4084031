"""Translates Redis's errors. Some pass by themselves and are retried, and others need a person."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import redis
from redis.exceptions import NoPermissionError

from executor.domain.errors import BadInput, ExecutorError, Overloaded, Refused, Rejected, Unreachable
from executor.domain.failure import FailureType
from executor.domain.outcomes import Fault, StepError
from executor.ledger.scripts import script_named
from executor.net.redis_errors import passing_code
from executor.net.sentinel.watch import UnknownPrimary


class Outdated(Exception):
    """Something changed after it was read. Nothing was written: read it again."""


FAILURES = (redis.ConnectionError, redis.TimeoutError, redis.InvalidResponse, redis.ResponseError)

_DENIED_IN_SCRIPT = re.compile("user executing the script|ACL failure")
_SCRIPT_DIGEST = re.compile(r" script: [0-9a-f]{40},")


def translate(error: redis.RedisError, address: str, script: str | None = None) -> ExecutorError:
    server = f"Redis at {address}"
    code = passing_code(error)
    if code == "OOM":
        return Overloaded(f"{server} is out of memory. Try again once it has room.")
    if code == "MISCONF":
        return Unreachable(
            f"{server} cannot write to its disk, which may be full, and so refuses writes (MISCONF)."
        )
    match error:
        case UnknownPrimary():
            return BadInput(f"{server} cannot be found: {error}")
        case redis.AuthenticationError():
            return Unreachable(f"{server} wants a password, or another one: redis://USER:PASSWORD@HOST.")
        case redis.ResponseError() if not code:
            return _rejected(error, script)
    return Unreachable(f"{server} cannot be used: {error}")


@contextmanager
def as_step_errors() -> Iterator[None]:
    """Turns the ledger's errors into a step's. Only those that pass by themselves are transient."""
    try:
        yield
    except Rejected as error:
        raise Fault(str(error), code="REDIS_REJECTED", type=FailureType.INFRASTRUCTURE) from error
    except (Unreachable, Refused) as error:
        raise StepError(str(error), transient=True, code="REDIS_UNAVAILABLE") from error


def _rejected(error: redis.ResponseError, script: str | None) -> Rejected:
    """The message omits the server's address, because it may become a failure that the HTTP API shows."""
    cause = _SCRIPT_DIGEST.sub("", str(error)).rstrip(". ")
    if script:
        cause = script_named(script).with_sources(cause)
    if isinstance(error, NoPermissionError) or _DENIED_IN_SCRIPT.search(cause):
        cause = (
            f"NOPERM {cause}. A user needs the keys NAMESPACE:*, NAMESPACE.*, celery-task-meta-*, "
            "_kombu.*, *.pidbox* and celeryev.*. It also needs QUEUE* for each queue that a celery_task "
            "step or a schedule sends to"
        )
    return Rejected(f"Redis rejected {f'the script {script}' if script else 'a command'}: {cause}.")
