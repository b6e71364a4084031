"""Kills a command that acts on many Tasks, once it has reached some of them."""

import random
import secrets
import subprocess
import sys
from contextlib import suppress

from chaos import plans
from chaos.cluster import Cluster
from chaos.evidence import Command
from chaos.waiting import patiently, within
from executor import TaskStatus, Unreachable

# Executor writes 50 Tasks at a time, so the command needs several writes for this many.
_TENANTS = 400
_START_SECONDS = 30
_FINISH_SECONDS = 30
_LEADS_TO = {
    "pause": TaskStatus.PAUSED,
    "cancel": TaskStatus.CANCELLED,
    "rollback": TaskStatus.CANCELLED,
    "retry": TaskStatus.PENDING,
}


def kill_a_command(cluster: Cluster, rng: random.Random) -> Command:
    """Runs and kills a command on a new plan. The plan stays paused, so nothing else moves its Tasks."""
    client, action, name = cluster.client, rng.choice(list(_LEADS_TO)), f"wide-{secrets.token_hex(4)}"
    spec = plans.wide(name, _TENANTS)
    plan_id = patiently(lambda: client.submit(spec, key=name)).id
    patiently(lambda: client.pause(plan_id))
    tenants = [task.tenant for task in patiently(lambda: client.tasks(plan_id, wave="rest"))]
    options = ["--wave=rest", *(["--yes"] if action in ("cancel", "rollback") else [])]
    if action == "retry":
        patiently(lambda: client.cancel(plan_id, wave="rest"))
        options = [f"--tenant={tenant}" for tenant in tenants]

    def reached() -> int:
        return (client.status(plan_id, wave="rest").chosen or {}).get(_LEADS_TO[action], 0)

    with (cluster.folder / "commands.log").open("ab") as log:
        arguments = [sys.executable, "-m", "executor", action, plan_id, f"--reason={name}", *options]
        process = subprocess.Popen(
            arguments, cwd=cluster.folder, env=cluster.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    part_done = False
    try:
        with suppress(Unreachable):
            within(_START_SECONDS, lambda: process.poll() is not None or reached(), every=0.01)
            process.kill()
            part_done = process.wait() < 0 and 0 < reached() < len(tenants)
    finally:
        process.kill()
        process.wait()
    command = Command(action, plan_id, name, tenants, part_done)
    within(_FINISH_SECONDS * part_done, lambda: patiently(reached) == len(tenants))
    patiently(lambda: client.cancel(plan_id, terminate=True))
    return command
