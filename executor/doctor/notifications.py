"""Checks that Apprise can use the URL of each entry under `[notifications]`. It sends nothing."""

from collections.abc import Iterator

from executor.doctor.checks import Finding, Level
from executor.domain.errors import BadInput
from executor.notifications.receiver import Receiver
from executor.settings import Settings


def check_notifications(settings: Settings) -> Iterator[Finding]:
    for name, notification in settings.notifications.items():
        try:
            service = Receiver(name, notification).service
            status, message = Level.OK, f"through {service}; to try it: executor subscription test {name}"
        except BadInput as error:
            status, message = Level.FAULT, str(error)
        yield Finding(check=f"notification {name}", status=status, message=message)
