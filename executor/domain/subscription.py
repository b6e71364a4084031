"""A subscription's name, and the types of event that it asks for."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator

from executor.domain.events import EventType
from executor.domain.values import nearest

_NAME_LENGTH = 100


def check_subscription_name(name: str) -> str:
    if not re.fullmatch(f"[A-Za-z0-9_.-]{{1,{_NAME_LENGTH}}}", name):
        raise ValueError(f"a subscription's name has 1 to {_NAME_LENGTH} letters, digits, '_', '-' and '.'")
    return name


def disabled_notice(name: str, reason: str) -> str:
    return f"{name} is disabled, and its events wait: {reason}. To go on: executor subscription enable {name}"


def check_pattern(pattern: str) -> str:
    if not types_matching([pattern]):
        raise ValueError(f"{pattern!r} is not a type of event; {nearest(pattern, EventType)}")
    return pattern


def types_matching(patterns: Collection[str]) -> frozenset[EventType]:
    """Returns the event types that match any of the glob patterns, or all types if there is no pattern."""
    return frozenset(
        type for type in EventType if not patterns or any(fnmatchcase(type, pattern) for pattern in patterns)
    )


SubscriptionName = Annotated[str, AfterValidator(check_subscription_name)]
EventPattern = Annotated[str, AfterValidator(check_pattern)]
