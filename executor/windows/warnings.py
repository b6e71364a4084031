"""Tells whoever submits a plan that a freeze or a window will hold it up."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from executor.domain.events import Millis
from executor.domain.freeze import Freeze
from executor.domain.view import clock, moment
from executor.domain.window import Window


def freeze_warnings(freezes: Iterable[Freeze], tenants: Collection[str], now: Millis) -> Iterator[str]:
    for freeze in freezes:
        if covered := sum(map(freeze.covers, tenants)):
            since = "" if freeze.is_in_force(now) else f" from {clock(moment(freeze.starts))}"
            until = clock(moment(freeze.ends)) if freeze.ends else "it is lifted"
            who = _share(covered, len(tenants))
            yield f"freeze {freeze.name} keeps {who} from starting{since} until {until}: {freeze.reason}"


def window_warnings(windows: Mapping[str, Window], now: Millis) -> Iterator[str]:
    """`windows` has each tenant's window."""
    opens = {window: next(window.openings(now)).opens for window in set(windows.values())}
    if closed := [time for window in windows.values() if (time := opens[window]) > now]:
        who = _share(len(closed), len(windows))
        yield f"the window is closed for {who}; the next opening is at {clock(moment(min(closed)))}"


def _share(number: int, total: int) -> str:
    return "every tenant" if number == total else f"{number:,} of {total:,} tenants"
