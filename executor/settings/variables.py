"""Finds variables that were meant as settings, but are misspelt or empty and would be ignored."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches

log = logging.getLogger(__name__)

_TABLES = ("connections", "services", "databases", "commands")
# A mistake in one of these is an error, not a warning. The default or executor.toml would apply instead, and
# a plan would act on the wrong target.
_TARGETS = ("redis_url", "home", "namespace", "allowed_hosts", "allowed_tasks", *_TABLES)
# Kubernetes sets these for a Service named `executor` or `executor-redis`. It also sets a ..._PORT variable
# whose value is a URL.
_SERVICE_LINK = re.compile(r"(.*_)?(service_host|service_port(_.*)?|port_\d+_(tcp|udp|sctp)(_.*)?)")
_REDIS_URL = re.compile(r"\s*(rediss?(\+\w+)?|unix)://")


def faults_in(
    environment: Mapping[str, str], settings: Collection[str], given: Collection[str], *, has_redis: bool
) -> Iterator[str]:
    """Yields a message for each serious mistake, and logs a warning for the lesser ones.

    Not every unknown EXECUTOR_* variable is a mistake, because Jenkins and Kubernetes set some too. `given`
    names the settings that the caller has passed, which override any variable.
    """
    present = {variable.lower().removeprefix("executor_") for variable in _executor_variables(environment)}
    for variable, value in sorted(environment.items()):
        prefix, _, name = variable.lower().partition("_")
        setting = name.partition("__")[0]
        if setting in given or _is_foreign(name, value):
            continue
        if prefix != "executor":
            meant = name if setting in _TARGETS and _closest(prefix, ["executor"], 0.85) else None
        elif setting in settings:
            # An empty login is allowed, because not every process logs in to Nacos.
            if setting in _TARGETS and not value.strip() and not name.endswith(("__username", "__password")):
                yield f"{variable} is empty. Give it a value, or unset it."
            continue
        else:
            meant = _target_meant(name)
            if not (meant or has_redis) and (name.startswith("redis") or _REDIS_URL.match(value)):
                meant = "redis_url"
            other = None if meant or not value else _closest(setting, settings, 0.7)
            if other and other not in {*present, *given}:
                log.warning("%s", _did_you_mean(variable, other))
        if meant and meant not in {*present, *given}:
            yield _did_you_mean(variable, meant)


def _executor_variables(environment: Mapping[str, str]) -> list[str]:
    return [name for name, value in environment.items() if value and name.lower().startswith("executor_")]


def _is_foreign(name: str, value: str) -> bool:
    is_link = _SERVICE_LINK.fullmatch(name) or (name.endswith("port") and "://" in value)
    return bool(is_link) or name.startswith("secret_")


def _target_meant(name: str) -> str | None:
    for table in _TABLES:
        if re.match(f"{table}_[^_]", name):
            return name.replace("_", "__", 1)
    setting, delimiter, key = name.partition("__")
    meant = _closest(setting, _TARGETS, 0.8)
    return meant and meant + delimiter + key


def _closest(word: str, words: Collection[str], likeness: float) -> str | None:
    return next(iter(get_close_matches(word, words, n=1, cutoff=likeness)), None)


def _did_you_mean(variable: str, meant: str) -> str:
    return f"{variable} is not a setting; did you mean EXECUTOR_{meant.upper()}?"
