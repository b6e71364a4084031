"""Checks Executor's own Redis and sentinels, and its workers, quotas, subscriptions and beat."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Any

import redis
from pydantic import BaseModel
from redis.exceptions import NoPermissionError, OutOfMemoryError

from executor.domain.quota import SHARE_OF_MEMORY, Quota
from executor.domain.states import ScheduleStatus
from executor.domain.subscription import disabled_notice
from executor.domain.text import first_few
from executor.events.views import SubscriptionView
from executor.ledger.celery_names import all_queues, queue_for
from executor.ledger.celery_results import RESULT_PREFIX
from executor.ledger.connection import Connection
from executor.local.store import Kind
from executor.net.failover import NotPrimary
from executor.net.redis_url import REPLY_SECONDS
from executor.net.sentinel.url import SentinelUrl, shown
from executor.net.sentinel.watch import Primary, watch_of
from executor.schedules.store import ScheduleStore
from executor.status.fleet import Standing

_OLDEST_REDIS = (6, 2)
# The queues of Celery's remote control and of its events, each with a key like those that a worker uses.
# kombu keeps a list for each priority of a queue, so the name does not always end in `.pidbox`.
_CELERY_KEYS = {"*.pidbox*": "celery@probe.celery.pidbox\x06\x163", "celeryev.*": "celeryev.probe"}


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


class Finding(BaseModel):
    check: str
    status: Level
    message: str


def _finding(check: str, ok: bool, good: str, bad: str, level: Level = Level.FAULT) -> Finding:
    return Finding(check=check, status=Level.OK if ok else level, message=good if ok else bad)


def check_redis(connection: Connection, kind: Kind) -> Iterator[Finding]:
    if kind is Kind.MEMORY:
        message = "in memory: plans end with this process, and no other process sees their locks"
        yield Finding(check="redis", status=Level.WARNING, message=message)
        return
    with connection.redis() as client:
        client.ping()
        if not _has_all_channels(client):
            message = "this user is denied Pub/Sub channels, which workers need; give it allchannels"
            yield Finding(check="channels", status=Level.FAULT, message=message)
        if faults := list(_key_faults(client, connection)):
            yield Finding(check="keys", status=Level.FAULT, message="; ".join(faults))
        try:
            # Managed servers forbid CONFIG, so the settings are read from INFO.
            info: dict[str, Any] = client.info()
        except redis.ResponseError as error:
            yield Finding(
                check="redis", status=Level.WARNING, message=f"its settings cannot be read: {error}"
            )
            return
        risk = _risk_of_loss(client, info)
    version = str(info["redis_version"])
    policy = info.get("maxmemory_policy", "noeviction")
    used, limit = info.get("used_memory", 0), info.get("maxmemory", 0)
    yield _finding(
        "redis",
        tuple(map(int, version.split(".")[:2])) >= _OLDEST_REDIS,
        f"Redis {version} ({kind}) at {connection.address}",
        f"Redis {version} is too old; Executor needs 6.2 or later",
    )
    yield _finding(
        "eviction",
        policy == "noeviction",
        "no key is evicted",
        f"maxmemory-policy is {policy}, which can drop plans and locks; set it to noeviction",
    )
    yield _finding("persistence", not risk, "each write is synced to disk", risk, Level.WARNING)
    yield _finding(
        "topology",
        not info.get("cluster_enabled") and info.get("role") != "slave",
        "one primary",
        "this is a cluster node or a replica; Executor needs a plain primary",
    )
    yield _finding(
        "memory",
        not limit or used < limit * min(SHARE_OF_MEMORY.values()),
        f"{used / 2**20:,.0f} MiB used",
        f"{used / 2**20:,.0f} of {limit / 2**20:,.0f} MiB used; new plans may be refused, "
        "and at maxmemory all work stops",
        Level.WARNING if used < limit else Level.FAULT,
    )


def _risk_of_loss(client: Any, info: dict[str, Any]) -> str:
    """Says how the server could lose a write that it has confirmed. Returns "" if it cannot."""
    if not info.get("aof_enabled"):
        return "the append-only file is off, so a restart of Redis can lose plans; set appendonly yes"
    loss = "a crash of its machine can lose plans and journals"
    try:
        config = client.config_get("*appendfsync*")
    except redis.ResponseError:
        config = {}
    if "appendfsync" not in config:
        return f"this server forbids CONFIG, so appendfsync is not known; unless it is always, {loss}"
    if config["appendfsync"] != "always":
        return f"appendfsync is {config['appendfsync']}, so {loss}; set appendfsync always"
    if config.get("no-appendfsync-on-rewrite") == "yes":
        return f"nothing is synced during a rewrite, so {loss}; set no-appendfsync-on-rewrite no"
    return ""


def _key_faults(client: Any, connection: Connection) -> Iterator[str]:
    """Yields the faults in the keys that workers need: those denied, and queues of the wrong type.

    Each probe needs the rights to read and to write its key, and changes nothing.
    """
    namespace, queue_names = connection.namespace, list[str]()
    with suppress(redis.ResponseError):
        queue_names = sorted(client.smembers(connection.key("queues")))
    queues = [
        *all_queues(namespace),
        *(queue_for(namespace, queue_name, undo=False) for queue_name in queue_names),
    ]
    probes = {
        f"{prefix}*": _probe(f"{prefix}probe")
        for prefix in (f"{namespace}:", RESULT_PREFIX, "_kombu.binding.")
    }
    probes |= {queue: ("RPOP", queue, 0) for queue in queues}
    probes |= {pattern: _probe(key) for pattern, key in _CELERY_KEYS.items()}
    denied = []
    for keys, probe in probes.items():
        try:
            client.execute_command(*probe)
        except NoPermissionError:
            denied.append(keys)
        except (redis.ResponseError, NotPrimary) as error:
            # Other checks report a server that takes no writes at all.
            if error.status_code == "WRONGTYPE":
                yield f"the key {keys} is needed for a queue, but is not a list; rename or delete it"
    if denied:
        yield f"this user is denied {', '.join(denied)}, which workers need; add those keys to its ACL"


def _probe(key: str) -> tuple[object, ...]:
    return "SET", key, "", "XX", "GET"


def _has_all_channels(client: Any) -> bool:
    with client.pubsub() as listener:
        try:
            # Workers subscribe by pattern. Without allchannels, Redis allows only a pattern that was granted
            # in exactly that spelling.
            listener.psubscribe("executor.probe")
            listener.get_message(timeout=REPLY_SECONDS)
        except NoPermissionError:
            return False
        except OutOfMemoryError:
            pass  # A full Redis 8 refuses subscriptions, but only after it has checked the rights.
    return True


def check_sentinels(connection: Connection, url: SentinelUrl | None, lease: float) -> Iterator[Finding]:
    if url is None:
        return
    watch = watch_of(url)
    with connection.redis() as client:
        primary, answers = watch.primary(), {sentinel: sentinel.ask() for sentinel in watch.sentinels}
        try:
            # INFO has this field only if min-replicas-to-write is set.
            guarded = "min_slaves_good_slaves" in client.info("replication")
        except redis.ResponseError:
            guarded = None
    agreeing = [sentinel for sentinel, answer in answers.items() if answer == primary]
    faults = []
    for sentinel, answer in answers.items():
        if sentinel not in agreeing:
            said = f"it names {shown(answer.address)}" if isinstance(answer, Primary) else answer
            faults.append(f"{shown(sentinel.address)}: {said}")
    if len(answers) == 1:
        faults.append("the URL has no other sentinel to ask when this one is down; name them all")
    count = f"{len(agreeing)} of {len(answers)} name {shown(primary.address)} as the primary"
    yield _finding("sentinels", not faults, count, "; ".join([count, *faults]), Level.WARNING)
    lack = agreeing[0].lack_of_quorum() if agreeing else "no sentinel answers"
    yield _finding("quorum", not lack, "enough sentinels for a failover", f"there can be no failover: {lack}")
    yield _finding(
        "replicas",
        primary.replicas > 0,
        f"{primary.replicas} linked to the primary",
        "none is linked to the primary, so no failover is possible, and new plans have only one copy",
        Level.WARNING,
    )
    if guarded is not None:
        yield _finding(
            "min-replicas",
            guarded,
            "a primary that is cut off from its replicas stops taking writes",
            "a primary that is cut off goes on taking writes, which a failover loses; "
            "with two replicas, set min-replicas-to-write 1",
            Level.WARNING,
        )
    yield _finding(
        "failover",
        primary.down_after <= lease / 2,
        f"begins after {primary.down_after:g}s, within a lease of {lease:g}s",
        f"begins after {primary.down_after:g}s, so leases of {lease:g}s may expire, "
        "and running steps may repeat; keep down-after-milliseconds within half of lease_seconds",
        Level.WARNING,
    )


def check_fleet(standing: Standing, dead: int, drifted: Sequence[str]) -> Iterator[Finding]:
    stages, rollback, *_ = standing.queues
    workers = standing.workers
    yield _finding(
        "workers",
        bool(workers),
        f"{len(workers)} running: {first_few(workers)}",
        "no worker is running; start one with `executor worker`",
        Level.WARNING,
    )
    if stages.workers and not rollback.workers:
        message = "no worker takes the rollback queue, so no rollback can run"
        yield Finding(check="rollbacks", status=Level.WARNING, message=message)
    for queue, plans in sorted(standing.unserved.items()):
        if workers or queue not in (stages.name, rollback.name):
            message = (
                f"no worker serves {queue}, which is needed by {first_few(plans)}; "
                f"start one with `executor worker -Q {queue}`"
            )
            yield Finding(check="queues", status=Level.WARNING, message=message)
    if standing.overdue:
        yield Finding(check="steps", status=Level.FAULT, message=f"Tasks wait: {first_few(standing.overdue)}")
    yield _finding("dead letters", not dead, "none", f"{dead:,}; see `executor dlq list`", Level.WARNING)
    if drifted:
        message = f"these plans differ from their events: {first_few(drifted)}; see `executor replay PLAN`"
        yield Finding(check="drift", status=Level.FAULT, message=message)


def check_release(others: Sequence[str]) -> Iterator[Finding]:
    if others:
        message = f"these workers run another release, and may refuse work: {first_few(others)}; stop them"
        yield Finding(check="release", status=Level.FAULT, message=message)


def check_quota(quotas: Sequence[Quota], unfinished: int) -> Iterator[Finding]:
    in_all = min((quota.tasks for quota in quotas if quota.tasks), default=0)
    per_submitter = min((quota.per_submitter for quota in quotas if quota.per_submitter), default=0)
    if not (in_all or per_submitter):
        return
    message = f"{unfinished:,} unfinished Tasks; "
    message += f"the quota is {in_all:,} in all" if in_all else "there is no quota in all"
    if per_submitter:
        message += f", and {per_submitter:,} for a submitter"
    yield _finding("quota", not in_all or unfinished < in_all, message, message, Level.WARNING)


def check_subscriptions(subscriptions: Sequence[SubscriptionView], feed_length: int) -> Iterator[Finding]:
    faults = [
        disabled_notice(subscription.name, subscription.disabled)
        for subscription in subscriptions
        if subscription.disabled
    ]
    faults += [
        f"{subscription.name} has {subscription.dead_letters:,} dead letters"
        for subscription in subscriptions
        if subscription.dead_letters
    ]
    faults += [
        f"{subscription.name} is {subscription.behind:,} changes behind, and the feed keeps {feed_length:,}"
        for subscription in subscriptions
        if subscription.behind > feed_length / 2
    ]
    if subscriptions:
        bad = f"{first_few(faults)}; see `executor subscription list`"
        yield _finding(
            "subscriptions",
            not faults,
            first_few([subscription.name for subscription in subscriptions]),
            bad,
            Level.WARNING,
        )


def check_beat(schedules: ScheduleStore) -> Iterator[Finding]:
    running = schedules.read([]).watched_since is not None
    if (active := schedules.count("status", ScheduleStatus.ACTIVE)) or running:
        what = f"{active:,} active schedule{'s' * (active != 1)}"
        bad = f"none is running for {what}; start one with `executor beat`"
        yield _finding("beat", running, f"running, for {what}", bad, Level.WARNING)
