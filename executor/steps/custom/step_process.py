"""What a step process does: it calls users' code for the worker, one call at a time.

The worker sends a Request, and then a pipe for printing if the process has none. The process may send any
number of Questions, and gets an answer to each. Its last message is the Ending.
"""

import json
import os
import resource
import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any

from pydantic import ValidationError

from executor.domain.model import explain
from executor.domain.outcomes import Crash, InvalidStep, StepError, Terminated, Wait
from executor.steps.custom.call import Call, Callbacks, Ending, State, perform
from executor.steps.custom.capture import Streams
from executor.steps.custom.public import Step
from executor.telemetry.log_context import working_on
from executor.telemetry.log_secrets import hiding
from executor.telemetry.tracing import Tracer

# This signal raises Terminated in the user's code, so that its `finally` blocks run.
INTERRUPT = signal.SIGUSR1

# A state to save, the text of a `leave`, or None for the time left.
Question = State | str | None


@dataclass(frozen=True)
class Request:
    call: Call
    # What the call's log lines name, and the values that they must hide.
    stage: Mapping[str, str]
    hidden: set[str]


def serve(connection: Connection, build: Callable[[Call], Step], tracer: Tracer) -> None:
    """Answers requests until the worker hangs up."""
    # Threads that a call leaves behind may go on logging its secrets.
    hidden: set[str] = set()
    streams = Streams(connection)
    with hiding(lambda: hidden), suppress(EOFError, ConnectionError):
        while True:
            request: Request = connection.recv()
            hidden, threads = request.hidden, set(threading.enumerate())
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            with (
                streams.captured() as log,
                working_on(request.stage),
                hiding(request.hidden.copy),
                tracer.inside(request.call.trace),
            ):
                ending = _Conversation(connection).perform(build, request.call, log)
            left_threads = not threads.issuperset(threading.enumerate())
            ending = replace(_portable(ending), left_threads=left_threads, left_programs=_has_children())
            if ran_programs := resource.getrusage(resource.RUSAGE_CHILDREN) != usage:
                streams.drop_pipe()
            connection.send(replace(ending, ran_programs=ran_programs))


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


class _Conversation:
    """One call's use of the connection. Any of the call's threads may ask, and none after it has ended."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock, self._open = connection, threading.Lock(), True

    def perform(self, build: Callable[[Call], Step], call: Call, log: Callable[[str], None]) -> Ending:
        try:
            signal.signal(INTERRUPT, self._interrupt)
            return perform(build(call), call, Callbacks(self._ask, lambda: self._ask(None), self._ask, log))
        except ValidationError as invalid:
            return Ending(None, error=InvalidStep(explain(invalid)))
        except BaseException as error:  # A user's validator has failed, or the interrupt came late.
            return Ending(None, error=error)
        finally:
            with self._lock:
                self._open = False

    def _interrupt(self, *_: object) -> None:
        # An exception in the middle of a message would garble it. The answer stops the step instead.
        if self._open and not self._lock.locked():
            raise Terminated

    def _ask(self, question: Question) -> Any:
        with self._lock:
            if not self._open:
                raise Terminated
            self._connection.send(_plain(question))
            answer = self._connection.recv()
        if isinstance(answer, BaseException):
            raise answer
        return answer


def _portable(ending: Ending) -> Ending:
    """Replaces users' classes with Executor's own, so that the worker runs none of their code to read it."""
    result, error = ending.result, ending.error
    if isinstance(error, StepError):
        code, transient = str(error.code), bool(error.transient)
        error = StepError(str(error), transient=transient, code=code, retry_after=error.retry_after)
    elif error is not None and not isinstance(error, Terminated | InvalidStep):
        error = Crash.of(error)
    result = Wait(float(result.seconds), str(result.reason)) if isinstance(result, Wait) else _plain(result)
    return replace(ending, state=_plain(ending.state), result=result, error=error)


def _plain(data: Any) -> Any:
    return json.loads(json.dumps(data))
