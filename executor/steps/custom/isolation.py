"""Runs each call of a user's code alone in a step process, where it can be ended, and harms no other."""

import math
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from executor.domain.failure import OUTCOME_UNKNOWN
from executor.domain.outcomes import StepError, Terminated
from executor.ledger.claims import LeaseLost
from executor.local.fork_server import Forked
from executor.steps.custom.call import Call, Callbacks, Ending, State
from executor.steps.custom.capture import Reader
from executor.steps.custom.step_process import INTERRUPT, Question, Request
from executor.telemetry.log_context import current_stage
from executor.telemetry.log_secrets import hidden

# A step that must stop has this long to notice by itself. Then it is interrupted.
_NOTICE_SECONDS = 1
# It has this long in all, and is then killed.
_STOP_SECONDS = 4
# Without a lease it has less, because another worker may be about to repeat it.
_LOST_LEASE_SECONDS = 0.3
_CHECK_SECONDS = 0.1

# Only this many calls may be in their first moments at once. So quick steps share a few processes, and
# slow ones each get their own.
_NEW_CALLS, _NEW_CALL_SECONDS = 4, 0.01
_IDLE_SECONDS = 30
_EXIT_SECONDS = 3


@dataclass
class _StepProcess:
    forked: Forked
    # The pipe into which it prints, if it has one.
    printed: Reader | None = None

    def drop_pipe(self) -> None:
        if self.printed:
            self.printed.close()
            self.printed = None

    def end(self, patience: float = 0) -> None:
        self.forked.end(patience)
        self.drop_pipe()


class StepProcesses:
    """Keeps the step processes of one of a worker's processes. An idle one is reused, or in time ended."""

    def __init__(self, fork: Callable[[], Forked]) -> None:
        self._fork = fork
        self._new_calls = threading.Semaphore(_NEW_CALLS)
        self._lock = threading.Lock()
        # Each process is listed with the time at which it fell idle, the latest last.
        self._idle = deque[tuple[float, _StepProcess]]()
        self._retiring = False

    def perform(self, call: Call, callbacks: Callbacks) -> Ending:
        """Returns only once the user's code has stopped running, and all that it printed has been logged."""
        request, process = Request(call, current_stage.get() or {}, hidden()), None
        try:
            with self._new_calls:
                # The stage may have been stopped during the wait.
                callbacks.time_left()
                process = self._take()
                supervisor = _Supervisor(process.forked, callbacks)
                supervisor.send(request)
                process.printed = process.printed or _new_pipe(process.forked)
                supervisor.wait(_NEW_CALL_SECONDS)
            ending = supervisor.supervise(process.printed)
            process.printed.read_the_rest(callbacks.log)
        except BaseException:
            if process:
                process.forked.kill()
                process.drop_pipe()
            raise
        if ending.ran_programs or ending.cut_off:
            process.drop_pipe()
        if ending.left_programs:
            # The process exits, and its programs go on. Otherwise they could be killed with a later call.
            process.end(_EXIT_SECONDS)
        elif ending.left_threads and (call.sensitive or request.hidden):
            # What those threads print would go to a later call's log, which would not mask their values.
            process.end(_EXIT_SECONDS)
        elif not ending.cut_off:
            self._put_back(process)
        return ending

    def close(self, idle_for: float = 0) -> None:
        """Ends the idle processes. Each first gets time to export its traces."""
        ending = []
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0][0] >= idle_for:
                ending.append(self._idle.popleft()[1])
        for process in ending:
            process.forked.connection.close()
        deadline = time.monotonic() + _EXIT_SECONDS
        for process in ending:
            process.end(max(deadline - time.monotonic(), 0))

    def _take(self) -> _StepProcess:
        while True:
            with self._lock:
                if not self._idle:
                    break
                _, process = self._idle.pop()
            if not process.forked.control.poll():
                return process
            process.end()
        try:
            return _StepProcess(self._fork())
        except OSError as error:
            raise _no_process(error) from error

    def _put_back(self, process: _StepProcess) -> None:
        with self._lock:
            self._idle.append((time.monotonic(), process))
            if not self._retiring:
                self._retiring = True
                threading.Thread(target=self._retire_idle, name="step-processes", daemon=True).start()

    def _retire_idle(self) -> None:
        while True:
            time.sleep(_IDLE_SECONDS / 3)
            self.close(_IDLE_SECONDS)


def _new_pipe(process: Forked) -> Reader:
    try:
        return Reader(process.connection)
    except OSError as error:
        raise _no_process(error) from error


def _no_process(error: OSError) -> StepError:
    return StepError(f"no process could be started for the step: {error}", transient=True, code="NO_PROCESS")


class _Supervisor:
    """Answers one call's questions, and ends the call if it does not stop when it must."""

    def __init__(self, process: Forked, callbacks: Callbacks) -> None:
        self.process, self._callbacks = process, callbacks
        self._poll = select.poll()
        self._poll.register(process.connection, select.POLLIN)
        self._poll.register(process.control, select.POLLIN)
        # Why the call must stop, once it must.
        self._stop: BaseException | None = None
        self._interrupt_at = self._kill_at = math.inf
        self._interrupted = False

    def send(self, message: object) -> None:
        # If the process has died, the next read finds that out.
        with suppress(OSError):
            self.process.connection.send(message)

    def wait(self, seconds: float) -> list[int]:
        """Returns the descriptors that have become readable."""
        return [descriptor for descriptor, _ in self._poll.poll(seconds * 1000)]

    def supervise(self, printed: Reader) -> Ending:
        self._poll.register(printed.pipe, select.POLLIN)
        while time.monotonic() < self._kill_at:
            if readable := self._log_printed(printed, self.wait(_CHECK_SECONDS)):
                if self.process.connection.fileno() not in readable:
                    return self._died()
                try:
                    message = self.process.connection.recv()
                except (EOFError, OSError):
                    return self._died()
                if isinstance(message, Ending):
                    return self._ended(message)
                self._answer(message)
            self._enforce()
        return self._cut_off(None)

    def _log_printed(self, printed: Reader, readable: list[int]) -> list[int]:
        """Logs what the call has printed, and returns the other readable descriptors."""
        if (pipe := printed.pipe.fileno()) in readable:
            readable.remove(pipe)
            printed.read(self._callbacks.log)
            if printed.ended:
                self._poll.unregister(pipe)
        return readable

    def _answer(self, question: Question) -> None:
        try:
            if question is None:
                self.send(self._callbacks.time_left())
            elif isinstance(question, str):
                self.send(self._callbacks.leave(question))
            else:
                self.send(self._callbacks.save(question))
        except (Exception, Terminated, LeaseLost) as error:
            self._must_stop(error)
            # The step is told here, and an interrupt would only cut its cleaning up short.
            self._interrupt_at = math.inf
            self.send(error if type(error) is StepError else Terminated())

    def _enforce(self) -> None:
        try:
            self._callbacks.time_left()
        except (StepError, Terminated, LeaseLost) as error:
            self._must_stop(error)
        if time.monotonic() >= self._interrupt_at:
            self._interrupt_at, self._interrupted = math.inf, True
            self.process.signal(INTERRUPT)

    def _must_stop(self, why: BaseException) -> None:
        now, lost = time.monotonic(), isinstance(why, LeaseLost)
        if self._stop is None:
            self._interrupt_at = now if lost else now + _NOTICE_SECONDS
        if self._stop is None or lost or isinstance(self._stop, StepError):
            self._stop = why
        self._kill_at = min(self._kill_at, now + (_LOST_LEASE_SECONDS if lost else _STOP_SECONDS))

    def _ended(self, ending: Ending) -> Ending:
        left_work = self._stop and (ending.left_threads or ending.left_programs or self.process.programs())
        if self._interrupted or left_work:
            return self._cut_off(ending.state)
        if isinstance(ending.error, Terminated):
            return replace(ending, error=self._stop or RuntimeError("the step raised Terminated"))
        return ending

    def _cut_off(self, state: State | None) -> Ending:
        """Kills the process, and with it the threads and programs that the call has left at work."""
        self.process.kill()
        error = self._stop
        if isinstance(error, StepError):
            message = f"{error}; it was ended, so its outcome is unknown"
            error = StepError(message, transient=error.transient, code=error.code)
        return Ending(state, error=error, cut_off=True)

    def _died(self) -> Ending:
        message = f"the step's process died ({self.process.kill(_CHECK_SECONDS)}), so its outcome is unknown"
        return Ending(None, error=self._stop or StepError(message, code=OUTCOME_UNKNOWN), cut_off=True)
