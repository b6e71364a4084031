"""Sends a message through Apprise. The URL contains credentials, so no log or error may show a part of it."""

import logging
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from executor.domain.errors import BadInput
from executor.domain.outcomes import StepError
from executor.notifications.message import Message
from executor.settings import NotificationSettings

if TYPE_CHECKING:
    from apprise import NotifyBase

# The libraries that log a request's URL or the answer to it.
_TALKATIVE = (
    "apprise",
    "urllib3.connection",
    "urllib3.connectionpool",
    "urllib3.poolmanager",
    "urllib3.util.retry",
)
_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


class Receiver:
    def __init__(self, name: str, settings: NotificationSettings) -> None:
        """Raises BadInput if the URL is missing or wrong, or Apprise is not installed."""
        self._name, self._settings = name, settings
        with _logs_withheld():
            self.service = str(self._plugin().service_name)

    def send(self, message: Message) -> None:
        """Raises StepError. Apprise's own time-out is not used, because its threads delay an exit."""
        failure = Future[StepError | None]()
        threading.Thread(target=lambda: failure.set_result(self._try(message)), daemon=True).start()
        try:
            error = failure.result(self._settings.timeout)
        except TimeoutError:
            error = StepError(f"no answer within {self._settings.timeout:g}s", code="TIMEOUT")
        if error:
            raise error

    def _try(self, message: Message) -> StepError | None:
        from apprise import NotifyFormat

        with _logs_withheld() as logged:
            try:
                # A plug-in keeps state from one request to the next, so threads cannot share one.
                plugin = self._plugin()
                # Apprise would turn text into Markdown with backslashes, which several services show.
                markdown = plugin.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
                sent = plugin.notify(
                    title=message.title,
                    body=message.body(markdown=markdown),
                    notify_type=message.tone.value,
                    body_format=NotifyFormat.MARKDOWN if markdown else NotifyFormat.TEXT,
                )
            except Exception as error:  # Its text may quote the URL.
                return StepError(f"Apprise raised {type(error).__name__}", code="NOT_SENT")
        return None if sent else _error_in("\n".join(logged))

    def _plugin(self) -> "NotifyBase":
        what, url = f"Notification {self._name}", (self._settings.url or "").strip()
        if not url:
            raise BadInput(
                f"{what} has no `url`. Set it in executor.toml, "
                f"or in EXECUTOR_NOTIFICATIONS__{self._name.upper()}__URL."
            )
        try:
            from apprise import Apprise
        except ImportError:
            raise BadInput(f"{what} needs Apprise. Run: pip install 'rollout-executor[notify]'") from None
        try:
            plugin = Apprise.instantiate(url)
        except Exception:  # Its text may quote the URL.
            plugin = None
        if plugin is None:
            raise BadInput(
                f"{what} has a `url` that Apprise cannot use. "
                "To see why, run: apprise --dry-run -vv -b test URL"
            )
        # Apprise gives up after 4 s. A slower receiver would get the message again with every retry.
        plugin.socket_read_timeout = max(plugin.socket_read_timeout, self._settings.timeout)
        return plugin


def _error_in(logged: str) -> StepError:
    """A plug-in tells why it has failed only in its log. Nothing but an HTTP status is copied from there."""
    if status := re.search(r"error=(\d{3})\b", logged):
        return StepError(f"the receiver answered {status[1]}", code=f"HTTP_{status[1]}")
    if re.search("connection error", logged, re.IGNORECASE):
        return StepError("the connection to the receiver failed", code="CONNECTION")
    return StepError("the receiver did not take the message", code="NOT_SENT")


@contextmanager
def _logs_withheld() -> Iterator[list[str]]:
    """Collects what the libraries log on this thread, and keeps it from every handler."""
    for name in _TALKATIVE:
        logging.getLogger(name).addFilter(_withhold)
    logged: list[str] = []
    token = _withheld.set(logged)
    try:
        yield logged
    finally:
        _withheld.reset(token)


def _withhold(record: logging.LogRecord) -> bool:
    if (logged := _withheld.get()) is None:
        return True
    logged.append(record.getMessage())
    return False
