"""Writes a value, publishes a message, and asks the clients until all of them report the value."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, TemplateError
from jinja2.sandbox import SandboxedEnvironment
from redis import Redis, RedisError

from executor.ack.endpoints import Client, Endpoint, ask_all
from executor.ack.footprint import Footprint, as_jmespath, parse, read_footprint, reported_already
from executor.ack.result import AckResult, AckStatus, Report
from executor.ack.retries import Retry, exponential, publishes_again
from executor.ack.writes import Write
from executor.domain.search import check_expression
from executor.domain.values import as_text
from executor.net.arguments import check_client, check_policy, check_seconds
from executor.net.http.client import HttpClient, trusting

_BACK_OFF = exponential(0.1, max_delay=3)
_TEMPLATES = SandboxedEnvironment(undefined=StrictUndefined, finalize=lambda value: _as_text(value))
_SHORTEST_ATTEMPT_SECONDS = 0.05


def acknowledge(
    redis: Redis,
    write: Write,
    *,
    channel: str,
    verify: str | Client | Iterable[str | Client],
    message: str | Mapping[str, Any] = "{{ key }}",
    footprint: Footprint = "version",
    retry: Retry = _BACK_OFF,
    timeout: float = 30,
    ca_file: str | Path | None = None,
) -> AckResult:
    """Writes and announces a value. Succeeds once all of `verify` report its footprint in one attempt.

    Invalid arguments raise ValueError or TypeError before anything is written.

    So does a write that a stale client would pass: a value that changes while its footprint stays, or a new
    item of a collection whose footprint a client reports already.
    """
    check_client(redis)
    check_seconds("timeout", timeout)
    check_policy("retry", retry, "fixed(0.5)")
    started = time.monotonic()
    clients, expected = _clients(verify), _expected(write, footprint)
    names = {"key": write.key, "field": getattr(write, "field", None), "value": parse(write._text)}
    text = as_text(_render(message, {**names, "footprint": expected}))
    reports: list[Report] = []
    attempts = 0

    def seconds_left() -> float:
        return started + timeout - time.monotonic()

    def result(status: AckStatus, error: str | None = None) -> AckResult:
        return AckResult(status, expected, tuple(reports), attempts, time.monotonic() - started, error)

    with HttpClient(trusting(ca_file)) as http:
        try:
            if write._adds_item(redis):
                # This gets only half of the time, so that a client that hangs leaves some for the attempts.
                for report in ask_all(clients, footprint, expected, http, seconds_left() / 2):
                    if report.ok:
                        raise reported_already(report.endpoint, expected)
            write._send(redis, footprint)
            redis.publish(channel, text)
            while (before := seconds_left()) > 0:
                latest, attempts = ask_all(clients, footprint, expected, http, before), attempts + 1
                if all(report.ok for report in latest):
                    reports = latest
                    return result(AckStatus.SUCCESS)
                if seconds_left() <= 0:
                    reports = _best_reports(latest, reports)
                    break
                reports = latest
                if (delay := retry(attempts)) is None:
                    stale = any(not (report.ok or report.error) for report in reports)
                    return result(AckStatus.MISMATCH if stale else AckStatus.ERROR)
                # A long delay is shortened, so that the last attempt comes just before the deadline.
                if (
                    room := seconds_left() - max(2 * (before - seconds_left()), _SHORTEST_ATTEMPT_SECONDS)
                ) <= 0:
                    break
                if publishes_again(attempts):
                    redis.publish(channel, text)
                time.sleep(min(delay, room))
        except RedisError as error:
            return result(AckStatus.ERROR, f"Redis: {error}")
    return result(AckStatus.TIMEOUT)


def _clients(verify: str | Client | Iterable[str | Client]) -> list[Client]:
    listed = [verify] if isinstance(verify, str) or not isinstance(verify, Iterable) else list(verify)
    if not listed:
        raise ValueError("`verify` needs at least one endpoint")
    return [Endpoint(client) if isinstance(client, str) else client for client in listed]


def _expected(write: Write, footprint: Footprint) -> object:
    if isinstance(footprint, str):
        check_expression(as_jmespath(footprint))
    if (expected := read_footprint(footprint, write._text)) is None:
        raise ValueError(f"the value has no footprint at {footprint!r}")
    return expected


def _best_reports(latest: list[Report], earlier: list[Report]) -> list[Report]:
    """Keeps a client's earlier failure where the deadline cut off its last attempt, as that says more."""
    pairs = zip(latest, earlier or latest, strict=True)
    return [old if new.error and not old.ok else new for new, old in pairs]


def _render(message: Any, names: Mapping[str, object]) -> Any:
    if isinstance(message, Mapping):
        return {key: _render(item, names) for key, item in message.items()}
    if isinstance(message, list):
        return [_render(item, names) for item in message]
    try:
        return _TEMPLATES.from_string(message).render(names) if isinstance(message, str) else message
    except TemplateError as error:
        raise ValueError(f"the message {message!r}: {error}") from None


def _as_text(value: object) -> object:
    return as_text(value) if isinstance(value, dict | list | bool) else value
