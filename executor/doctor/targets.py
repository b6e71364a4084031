"""Checks the targets that steps name, from this machine. It changes nothing on them."""

import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from executor.doctor.celery_apps import check_celery_apps
from executor.doctor.checks import Finding, Level
from executor.doctor.commands import check_commands
from executor.doctor.databases import check_database
from executor.doctor.notifications import check_notifications
from executor.domain.errors import Rejected
from executor.domain.text import first_few
from executor.ledger.errors import FAILURES, translate
from executor.net.http.addresses import origin_of
from executor.net.http.client import HttpClient
from executor.net.http.messages import HttpError
from executor.net.redis_url import CONNECT_SECONDS, connect, without_password
from executor.settings import ServiceSettings, Settings
from executor.settings.tls import tls_of
from executor.steps.clusters import role_at
from executor.steps.discovery.nacos import NONE_LISTED, Nacos, NacosError, NacosRefusal

_AT_ONCE = 32

_Verdict = tuple[Level, str]


def check_connection(name: str, url: str) -> Finding:
    status, message = _judge_connection(url)
    return Finding(check=f"connection {name}", status=status, message=message)


def check_service(name: str, service: ServiceSettings, http: HttpClient, registry: HttpClient) -> Finding:
    """Checks one service. `http` is the client that steps use, and `registry` is the one for Nacos."""
    try:
        status, message = _judge_service(name, service, http, registry)
    except HttpError as error:
        status, message = Level.FAULT, str(error)
    return Finding(check=f"service {name}", status=status, message=message)


def _judge_connection(url: str) -> _Verdict:
    address = without_password(url)
    try:
        role = role_at(url)
        if role.mode == "cluster":
            return Level.WARNING, f"{address} is a Redis Cluster, so only `publish` can use it"
        if role.mode == "sentinel":
            return Level.FAULT, f"{address} is a sentinel; give redis+sentinel://HOST:PORT/PRIMARY_NAME"
        if role.is_replica:
            return Level.FAULT, f"{address} is a replica, which takes no writes; give its primary"
        with connect(url) as client:
            client.ping()
            return _judge_rights(client, address)
    except FAILURES as error:
        return Level.FAULT, str(translate(error, address))


def _judge_rights(client: Any, address: str) -> _Verdict:
    try:
        client.eval("return redis.call('TIME')", 0)
    except FAILURES as error:
        if not isinstance(translate(error, address), Rejected):
            raise
        return Level.WARNING, f"{address} denies this user EVAL or TIME, which `redis_write` needs"
    return Level.OK, f"a primary at {address}"


def _judge_service(name: str, service: ServiceSettings, http: HttpClient, registry: HttpClient) -> _Verdict:
    listed, faults = list[str](), list[str]()
    if service.nacos:
        try:
            listed = Nacos(service.nacos, name, registry).instances()
            faults = [] if listed else [NONE_LISTED]
        except NacosRefusal as refusal:
            return Level.FAULT, refusal.reason
        except NacosError as error:
            faults = [error.reason]
    instances = listed or service.addresses
    for url in instances:
        http.check_host(url)
    down = _not_listening(instances)
    if instances:
        count = f"{len(instances) - len(down)} of {len(instances)} instances accept connections"
        if not (faults or down):
            return Level.OK, count
        faults.append(f"{count}; these do not: {first_few(down)}" if down else count)
    level = Level.WARNING if len(down) < len(instances) else Level.FAULT
    return level, "; ".join(faults)


def _not_listening(instances: Sequence[str]) -> list[str]:
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        return [url for url, up in zip(instances, threads.map(_listens, instances), strict=True) if not up]


def _listens(url: str) -> bool:
    """Only opens a connection. It sends no request, because only a plan knows which paths are harmless."""
    _, host, port = origin_of(url)
    try:
        socket.create_connection((host.strip("[]"), port), CONNECT_SECONDS).close()
    except (OSError, ValueError):
        return False
    return True


def check_targets(settings: Settings) -> list[Finding]:
    """Checks every target. The checks run in parallel, as each may wait for a time-out."""
    tls = tls_of(settings)
    http, registry = HttpClient(tls, settings.allowed_hosts), HttpClient(tls)
    with registry, ThreadPoolExecutor(16) as threads:
        checks = [threads.submit(check_connection, *entry) for entry in settings.connections.items()]
        checks += [
            threads.submit(check_service, *entry, http, registry) for entry in settings.services.items()
        ]
        checks += [threads.submit(check_database, *entry) for entry in settings.databases.items()]
        return [
            *(check.result() for check in checks),
            *check_commands(settings),
            *check_celery_apps(settings),
            *check_notifications(settings),
        ]
