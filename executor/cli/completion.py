"""Completes the names of plans, waves and schedules in a shell. Typer completes commands and options."""

import logging
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice

import typer
from typer._click.shell_completion import CompletionItem
from typer.core import TyperCommand, TyperGroup

from executor.ledger.connection import Connection
from executor.ledger.plans import Plans
from executor.local.private import has_data, url_in
from executor.net.redis_url import normalise
from executor.schedules.store import ScheduleStore
from executor.settings import MEMORY_URL, Settings
from executor.versions.store import Versions

# How long a person waits for Redis after pressing Tab.
_PATIENCE_SECONDS = 1.5
# How many of the newest plans or schedules are read.
_NEWEST = 300
# Bash inserts a word unquoted, and zsh evaluates the list. So only words that need no quoting are offered.
_PLAIN_WORD = re.compile(r"\w[\w.+-]*")

# Yields the words for a parameter, given the command as it has been typed so far, and the word's start.
Lookup = Callable[[Connection, typer.Context, str], Iterable[str]]


def is_completing() -> bool:
    return bool(os.environ.get("_EXECUTOR_COMPLETE"))


def typed_subcommand() -> list[str]:
    """Returns the first argument of the line that is being completed, if a space follows it."""
    line = os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")
    return [found[1]] if (found := re.match(r"\s*\S+\s+(\S+)\s", line)) else []


def add_lookups(command: object) -> None:
    """Makes each parameter of `command` and its subcommands that names something complete from Redis."""
    assert isinstance(command, TyperCommand | TyperGroup)
    for parameter in command.params:
        if lookup := _lookup_for(command.name, parameter.name, parameter.metavar):
            vars(parameter)["shell_complete"] = partial(_complete, lookup)
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            add_lookups(subcommand)


def _lookup_for(command: str | None, parameter: str | None, metavar: str | None) -> Lookup | None:
    if "PLAN" in (metavar or "") or parameter == "plan":
        return _plans
    if parameter == "name" and command in ("versions", "record", "forget"):
        return _names_with_versions
    return {"wave": _waves, "schedule": _schedules}.get(parameter or "")


def _complete(lookup: Lookup, context: typer.Context, start: str) -> list[CompletionItem]:
    """Returns the words that were found in time. Any error only makes the list shorter."""
    found: list[str] = []

    def look() -> None:
        with suppress(Exception):
            settings = Settings.load()
            if url := _url_without_starting(settings):
                with closing(Connection(url, settings)) as connection:
                    found.extend(lookup(connection, context, start))

    logging.disable()
    # A thread bounds the whole look-up: DNS, the sentinels and the retries too.
    looking = threading.Thread(target=look, daemon=True)
    looking.start()
    looking.join(_PATIENCE_SECONDS)
    words = dict.fromkeys(word for word in found.copy() if word.startswith(start))
    return [CompletionItem(word) for word in words if _PLAIN_WORD.fullmatch(word)]


def _url_without_starting(settings: Settings) -> str | None:
    if settings.redis_url is None:
        return url_in(settings.home) if has_data(settings.home) else None
    return None if settings.redis_url == MEMORY_URL else normalise(settings.redis_url)


def _name_and_id(name: str, id: str, start: str) -> list[str]:
    """Ids would bury the names, so one is offered only once it is begun, or for a name that cannot be."""
    return [name, id] if start or not _PLAIN_WORD.fullmatch(name) else [name]


def _plans(connection: Connection, typed: typer.Context, start: str) -> Iterator[str]:
    plans = Plans(connection)
    for record, _ in plans.read([plan_id for _, plan_id in islice(plans.newest(), _NEWEST)]):
        yield from _name_and_id(record.plan.name, record.plan.id, start)


def _waves(connection: Connection, typed: typer.Context, start: str) -> list[str]:
    # While an option lacks its value, the arguments are left unparsed.
    plans, plan = Plans(connection), typed.params.get("plan") or typed.args[0]
    return [wave.name for wave in plans.definition(plans.find(plan)).waves]


def _names_with_versions(connection: Connection, typed: typer.Context, start: str) -> list[str]:
    return Versions(connection).names()


def _schedules(connection: Connection, typed: typer.Context, start: str) -> Iterator[str]:
    pages = ScheduleStore(connection, lambda schedule, execution: {}).pages({}, None)
    for schedule in islice((schedule for page in pages for schedule in page.schedules), _NEWEST):
        yield from _name_and_id(schedule.spec.name, schedule.id, start)
