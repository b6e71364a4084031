"""Carries what one call of a step prints to its Task's log."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from executor.domain import limits
from executor.domain.errors import Overloaded
from executor.ledger.claims import LeaseLost
from executor.ledger.logs import HEAD_PIECES, PIECE_BYTES, Origin, Piece, split
from executor.ledger.nonces import nonce
from executor.steps.context.leased_task import LeasedTask
from executor.steps.context.redactor import Redactor

log = logging.getLogger(__name__)

_WITHHELD = "[the output is withheld, because the step is sensitive]\n"
_SEND_SECONDS = 0.3
# Text is masked in batches of about this many characters, because each search has a fixed cost.
_BATCH = 64 * limits.KIB


class StepLog:
    """Any thread may write. A writer never waits for Redis, because a thread of the log's own sends the text.

    Until the first write there is no thread, and nothing is sent.
    """

    def __init__(
        self, leased: LeasedTask, redactor: Redactor, origin: Callable[[], Origin], *, withheld: bool
    ) -> None:
        self._leased, self._redactor, self._origin, self._withheld = leased, redactor, origin, withheld
        self._lock = threading.Lock()
        self._sender: _Sender | None = None
        self._closed = False

    def write(self, text: str) -> None:
        try:
            with self._lock:
                if self._closed or not text or (self._withheld and self._sender):
                    return
                self._sender = self._sender or _Sender(self._leased, _Buffer(self._redactor, self._origin()))
            self._sender.buffer.add(_WITHHELD if self._withheld else text)
        except Exception as error:  # A step must not fail because of its log.
            _report(self._leased, error)

    def close(self) -> None:
        """Returns once all that was written is stored. Later writes are ignored."""
        with self._lock:
            self._closed = True
        if self._sender:
            self._sender.finish()


class _Buffer:
    """Turns raw text into masked pieces. Of those that wait to be sent, it keeps no more than a log could."""

    def __init__(self, redactor: Redactor, origin: Origin) -> None:
        self._masker, self._origin = redactor.masker(), origin
        self._lock = threading.Lock()
        self._raw = ""
        self._head: list[Piece] = []
        # A piece is at least half full, unless it is the last of its batch.
        self._tail = deque[Piece](maxlen=2 * limits.LOG_BYTES // PIECE_BYTES)
        # The bytes of masked text since the last `take`.
        self._bytes = 0

    def add(self, text: str) -> None:
        with self._lock:
            for start in range(0, len(text), _BATCH):
                self._raw += text[start : start + _BATCH]
                if len(self._raw) >= _BATCH:
                    self._convert(last=False)

    def take(self, *, last: bool) -> list[Piece]:
        with self._lock:
            if self._raw or last:
                self._convert(last=last)
            pieces = [*self._head, *self._tail]
            self._head, self._bytes = [], 0
            self._tail.clear()
        return pieces

    def _convert(self, *, last: bool) -> None:
        text, self._raw = self._raw, ""
        for part in split(self._masker.mask(text, last=last)):
            piece = Piece(self._bytes, self._origin, part)
            (self._head if len(self._head) < HEAD_PIECES else self._tail).append(piece)
            self._bytes = piece.end


class _Sender:
    def __init__(self, leased: LeasedTask, buffer: _Buffer) -> None:
        self._leased, self.buffer = leased, buffer
        # The pieces that Redis has not confirmed, and the nonce with which they are sent again.
        self._unconfirmed: tuple[list[Piece], str] | None = None
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, name="step-log", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        self._finishing.set()
        self._thread.join()
        try:
            # The commit that follows would wait for Redis just as long.
            self._leased.through_outage(self._send_the_rest)
        except (Exception, LeaseLost) as error:
            _report(self._leased, error)

    def _send_the_rest(self) -> None:
        try:
            self._send(last=True)
        except Overloaded as error:  # Whatever room a full Redis gains is better spent on commits.
            _report(self._leased, error)

    def _keep_sending(self) -> None:
        while not self._finishing.wait(_SEND_SECONDS):
            # The next round tries again, and `finish` reports a fault that lasts.
            with suppress(Exception):
                self._send(last=False)

    def _send(self, *, last: bool) -> None:
        self._send_unconfirmed()
        if pieces := self.buffer.take(last=last):
            self._unconfirmed = pieces, nonce()
            self._send_unconfirmed()

    def _send_unconfirmed(self) -> None:
        if self._unconfirmed:
            self._leased.append_log(*self._unconfirmed)
            self._unconfirmed = None


def _report(leased: LeasedTask, error: BaseException) -> None:
    log.warning("Some of the log of Task %s is lost: %r", leased.task.id, error)
