"""`python -m tests.stored.make` dumps the current format. A released dump is never made again."""

import json
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from executor import Client
from executor.ledger.codec import FORMAT
from tests.support.commands import WITH_SHELL, command
from tests.support.dumps import keys_of, shown_by
from tests.support.gates import HEALTHY, FakePrometheus
from tests.support.plans import plan, stage
from tests.support.processes import RedisServer, Worker
from tests.support.target import Target
from tests.support.waiting import until

FOLDER = Path(__file__).parent / f"format-{FORMAT}"
YEAR_2200 = 7_258_118_400_000
# A push shows how often its stage has run.
FIRST = stage(
    "first", {"type": "redis_write", "op": "lpush", "key": "runs:{{ tenant.id }}", "value": "first"}
)
LAST = stage("last", {"type": "redis_write", "key": "cfg:{{ tenant.id }}", "field": "unit", "value": "green"})


def named(name, *stages, **keys):
    return plan(*stages or (FIRST, LAST), tenants=[f"{name}-a", f"{name}-b"], name=name, **keys)


def fill(client, redis, worker, prometheus, folder):
    client.submit(named("archived"))
    (archive,) = client.archive(client.wait("archived").id, to=folder)
    # Or the dump would name this machine's folder.
    redis.flushall()

    client.subscribe("billing", ["PlanCompleted"])
    client.tokens.create("deployer", "operator")

    redis.hset("cfg:finished-a", "unit", "blue")
    client.submit(named("finished"), key="deploy-42")
    redis.set("cfg:failed-b", "not a hash")
    client.submit(named("failed"))
    client.submit(
        named("paused", FIRST, stage("bake", {"type": "wait", "duration": 2}), LAST, max_concurrency=1)
    )
    until(lambda: client.tasks("paused")[0].current_stage == "bake")
    client.pause("paused", reason="an incident", wait=True)
    for name in ("finished", "failed"):
        client.wait(name)
    client.schedules.add({"name": "rotation", "cron": "* * * * * *", "plan": named("rotation")})
    client.schedules.trigger("rotation", wait=True)

    fill_with_guards(client, prometheus)

    worker.kill("SIGTERM")
    worker.process.wait()
    client.submit(named("queued"))
    return Path(archive.file)


def fill_with_guards(client, prometheus):
    """Stores what format 2 has added: hooks, gates, windows, freezes, logs, SQL and versions."""
    prometheus.values = {"guarded-a": HEALTHY, "guarded-b": HEALTHY}
    gate = {"name": "errors", "url": prometheus.url, "query": "errors", "max": 0.02, "interval": "1s"}
    waves = [{"name": "canary", "size": 1, "gates": [gate]}, {"name": "rest", "approve": True}]
    hooks = {
        name: [{"type": "publish", "channel": name, "message": "x"}]
        for name in ("before", "after", "finally")
    }
    client.run(named("guarded", waves=waves, window={"days": "daily"}, **hooks))
    client.run(named("printing", stage("print", command("echo printed"))))
    sql = {"type": "sql", "database": "main", "sql": "ALTER TABLE users ADD plan text", "undo": "SELECT 1"}
    client.submit(named("migration", stage("alter", sql)), hold=True)
    client.freezes.add("holidays", reason="nobody is on call", scope="billing")

    client.record("legacy", "1.10", ["finished-a", "gone"])
    client.forget("gone")
    client.run({**named("dependent", requires={"guarded": "2"}), "tenants": ["guarded-b"], "stages": [LAST]})


def keep_for_good(redis):
    for plan_id in redis.zrange("executor:sweeps", 0, -1):
        redis.zadd("executor:sweeps", {plan_id: YEAR_2200})
        for field in {"drop_at", "stale_next"} & set(redis.hkeys(f"executor:plan:{plan_id}")):
            redis.hset(f"executor:plan:{plan_id}", field, YEAR_2200)


def main():
    if FOLDER.exists():
        sys.exit(f"{FOLDER} exists.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        stack.callback((server := RedisServer(folder)).teardown)
        os.environ.update(EXECUTOR_REDIS_URL=server.url, EXECUTOR_HOME=str(folder), LOGNAME="operator")
        os.environ["EXECUTOR_COMMANDS"] = WITH_SHELL["commands"]
        os.environ["EXECUTOR_DATABASES__MAIN"] = "postgresql://executor@127.0.0.1:1/app"
        stack.callback((target := Target()).server_close)
        stack.enter_context(patch("socket.gethostname", return_value="example"))
        stack.callback((worker := Worker(folder)).teardown)
        client = stack.enter_context(Client())
        archive = fill(client, server.client, worker, FakePrometheus(target), folder)
        keep_for_good(server.client)
        FOLDER.mkdir()
        shutil.copy(archive, FOLDER / f"archive{''.join(archive.suffixes)}")
        for name, rows in {"redis": keys_of(server), "shown": shown_by(client)}.items():
            lines = (f"{json.dumps(key)}: {json.dumps(value, default=sorted)}" for key, value in rows.items())
            # Celery has its own record of the host's name.
            text = ",\n".join(lines).replace(f"@{os.uname().nodename}", "@example")
            # Its tracebacks name the checkout's folder.
            text = text.replace(f"{FOLDER.parents[2]}/", "")
            (FOLDER / f"{name}.json").write_text(f"{{\n{text}\n}}\n")


if __name__ == "__main__":
    main()
