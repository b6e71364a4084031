"""One consumer of a durable subscription."""

import inspect
import logging
import random
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

from executor.domain import limits
from executor.domain.errors import BadInput, ExecutorError, Overloaded, Rejected, Unreachable
from executor.domain.outcomes import StepError
from executor.domain.polling import Callback, Polls, Sleep, finish
from executor.domain.spec import RetryPolicy
from executor.domain.subscription import disabled_notice
from executor.domain.view import moment
from executor.events.mailbox import Delivery, Mailbox, NoEvent, Settlement
from executor.events.views import DeadEventView, EventView

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.1
_LONGEST_RETRY_AFTER = 86_400


class Unwanted(Exception):
    """The receiver wants no more events. They are kept until a person enables the subscription again."""


class Subscription:
    """An iterator of events, for one thread. Asking for the next event acknowledges the previous one.

    As a context manager it acknowledges the last event on exit, or fails that event if the block raised.
    """

    def __init__(self, mailbox: Mailbox, retry: RetryPolicy, lease: float, timeout: float | None) -> None:
        self._mailbox, self._retry, self._lease, self._timeout = mailbox, retry, lease, timeout
        self._delivery: Delivery | None = None
        self._stopping, self._renewing = threading.Event(), False
        self._in_background: Callable[[Polls[None]], object] = _in_thread

    def __iter__(self) -> Self:
        # If an earlier loop was left with an event unacknowledged, an error may have ended it.
        self._fail("ABANDONED", "its consumer left the loop without acknowledging it", at_once=True)
        return self

    def __next__(self) -> EventView:
        if (event := finish(self._next())) is None:
            raise StopIteration
        return event

    def _next(self) -> Polls[EventView | None]:
        """Waits for the next event. Returns None at the end of the iteration."""
        idle_since, failing = time.monotonic(), False
        while True:
            # The clock is read before the mailbox, so that an event which came before the time-out is seen.
            timed_out = self._timeout is not None and time.monotonic() - idle_since >= self._timeout
            try:
                self.ack()
                found = NoEvent.IDLE if self._stopping.is_set() else self._take()
                failing = False
            except Rejected:
                raise
            except (Unreachable, Overloaded) as error:
                if timed_out or self._stopping.is_set():
                    raise
                if not failing:
                    log.warning("Subscription %s waits for Redis: %s", self._mailbox.name, error)
                found, failing = NoEvent.IDLE, True
            if isinstance(found, Delivery):
                return found.event
            if found is NoEvent.IDLE:
                if not timed_out:
                    yield Sleep(_POLL_SECONDS, partial(self._stopping.wait, _POLL_SECONDS))
                if timed_out or self._stopping.is_set():
                    return None

    def ack(self) -> None:
        """Acknowledges the latest event as handled."""
        if self._delivery:
            self._mailbox.settle(self._delivery, Settlement.DELIVERED)
            self._delivery = None

    def fail(self, error: BaseException | str) -> None:
        """Fails the latest event.

        It comes again after a back-off. If it has no retry left, it is dead-lettered.
        """
        if isinstance(error, StepError):
            self._fail(error.code, str(error), error.retry_after)
        else:
            self._fail("HANDLER_FAILED", error if isinstance(error, str) else repr(error))

    def run(self, handler: Callable[[EventView], object]) -> None:
        """Calls `handler` with each event. If the handler raises, that event fails and the others go on."""
        finish(self._run(handler))

    def _run(self, handler: Callable[[EventView], object]) -> Polls[None]:
        with self:
            iter(self)  # This fails an event that an earlier loop has left unacknowledged.
            while event := (yield from self._next()):
                try:
                    result = yield Callback(partial(handler, event))
                except Unwanted as refusal:
                    self._disable(str(refusal))
                    continue
                except Exception as error:
                    self.fail(error)
                    continue
                if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
                    self._release(Settlement.RETURNED)
                    raise BadInput(
                        "The handler only began its work, so its event is not acknowledged. "
                        "For an async one, use: lambda event: asyncio.run(handler(event))"
                    )

    def stop(self, *, drain: bool = False) -> None:
        """Ends the iteration after the current event, or with `drain` once no event is ready.

        Any thread may call this.
        """
        if drain:
            self._timeout = 0
        else:
            self._stopping.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            self.ack()
        elif isinstance(error, Exception):
            self.fail(error)
        else:
            self._release(Settlement.RETURNED)

    def _take(self) -> Delivery | NoEvent:
        found = self._mailbox.take(self._lease)
        if not isinstance(found, Delivery):
            return found
        self._delivery = found
        if found.attempt > self._retry.max_retries + 1:
            self._dead_letter(
                "CONSUMER_LOST", "its consumer died, or lost Redis, at its last attempt", found.attempt - 1
            )
            return NoEvent.ASK_AGAIN
        if not self._renewing:
            self._renewing = True
            self._in_background(_keep_lease(weakref.ref(self), self._lease / 3))
        return found

    def _fail(self, code: str, message: str, retry_after: float = 0, *, at_once: bool = False) -> None:
        if not (delivery := self._delivery):
            return
        if delivery.attempt > self._retry.max_retries:
            self._dead_letter(code, message, delivery.attempt)
            return
        backoff = 0 if at_once else self._retry.backoff(delivery.attempt - 1, random.random())
        log.info("Event %s of subscription %s failed: %s", delivery.event.id, self._mailbox.name, message)
        self._release(Settlement.RETRIED, max(backoff, min(retry_after, _LONGEST_RETRY_AFTER)))

    def _disable(self, reason: str) -> None:
        name = self._mailbox.name
        # If Redis cannot be told now, the receiver will refuse the next event too, and this is tried again.
        with suppress(Unreachable, Overloaded):
            self._mailbox.disable(reason)
            log.error("%s", disabled_notice(name, reason))
        self._release(Settlement.RETURNED)

    def _dead_letter(self, code: str, message: str, attempts: int) -> None:
        if delivery := self._delivery:
            event, name = delivery.event, self._mailbox.name
            letter = DeadEventView(
                id=event.id,
                subscription=name,
                plan_id=event.plan_id,
                tenant=event.tenant,
                code=code,
                message=message[: limits.REASON_LENGTH].encode(errors="replace").decode(),
                attempts=attempts,
                failed_at=moment(round(time.time() * 1000)),
                event=event,
            )
            log.warning("Event %s of subscription %s is dead-lettered: %s", event.id, name, letter.message)
            self._release(Settlement.DEAD, letter=letter)

    def _release(self, settlement: Settlement, delay: float = 0, letter: DeadEventView | None = None) -> None:
        delivery, self._delivery = self._delivery, None
        # If Redis cannot be told, the lease expires and the event comes again.
        with suppress(Unreachable, Overloaded):
            if delivery:
                self._mailbox.settle(delivery, settlement, delay, letter)


def _in_thread(polls: Polls[None]) -> None:
    threading.Thread(target=finish, args=[polls], name="subscription", daemon=True).start()


def _keep_lease(reference: weakref.ref[Subscription], interval: float) -> Polls[None]:
    """Renews the lease while a slow handler runs. Stops once nothing refers to the subscription any more."""
    while True:
        yield Sleep(interval)
        if (subscription := reference()) is None:
            return
        if delivery := subscription._delivery:
            with suppress(ExecutorError):
                subscription._mailbox.settle(delivery, Settlement.RENEWED, subscription._lease)
        del subscription
