"""The ways in which a call to a user's Celery app can fail."""

from collections.abc import Iterator
from contextlib import contextmanager

from executor.settings.celery_apps import CeleryAppSettings

# The limit on each connection attempt, and on each answer of a broker or a backend.
CALL_SECONDS = 5
_CAUSE_LENGTH = 200


class AppError(Exception):
    """The app's broker or backend cannot be used. The message has no password, and nothing was published."""

    def __init__(self, message: str, *, transient: bool = True) -> None:
        super().__init__(message)
        self.transient = transient


class Unconfirmed(Exception):
    """The broker has not confirmed a publish. It may have the message, or not."""


def cause_of(error: BaseException, settings: CeleryAppSettings) -> str:
    text = settings.redact(str(error)).partition("\n")[0]
    return text[:_CAUSE_LENGTH].rstrip(". ") or type(error).__name__


@contextmanager
def as_app_errors(subject: str, settings: CeleryAppSettings, *, transient: bool = True) -> Iterator[None]:
    try:
        yield
    except AppError:
        raise
    except Exception as error:  # Each transport and each driver has errors of its own.
        # The original is left out, because a traceback would show its text.
        message = f"{subject} cannot be used: {cause_of(error, settings)}"
        raise AppError(message, transient=transient) from None
