"""Upgrades a ledger of format 1: its Tasks, their counters, and the record of what each has changed.

Any number of processes may do this at once. If one is cut off, the next finishes the work.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from executor.domain.errors import Refused
from executor.domain.spec import PlanDefinition
from executor.domain.superseding import keys_among
from executor.domain.task import Phase, Task, task_id
from executor.domain.values import snake_keys
from executor.ledger.codec import DATA, DEFINITION, EVENTS, FORMAT, TASK
from executor.ledger.connection import Connection, chunks
from executor.ledger.fields import task_fields
from executor.ledger.upgrade_need import UpgradeNeed, upgrade_need
from executor.steps.base import BaseStep
from executor.steps.context import PlanInfo, variables_for
from executor.steps.types import StepTypes
from executor.templates.render import Variables
from executor.templates.secrets import writes_secret

log = logging.getLogger(__name__)

_CHUNK = 100
_FIELDS = ("state", "entries", "outputs", "step_state", "first_took")
_DAMAGE = (ValueError, LookupError, TypeError)


class Upgrade:
    def __init__(self, connection: Connection, types: StepTypes) -> None:
        self._connection, self._key, self._types = connection, connection.key, types

    def of_ledger(self) -> None:
        """Upgrades every plan.

        Raises Refused while the earlier release runs, as it cannot read the result.
        """
        if (need := upgrade_need(self._connection)) is UpgradeNeed.BLOCKED:
            raise Refused(
                f"Workers or a beat of an earlier release are running on {self._connection.address}. "
                "Stop them all: this release then upgrades what they have stored."
            )
        if need is UpgradeNeed.PLANS:
            log.warning("Upgrading the plans on %s to format %s.", self._connection.address, FORMAT)
            # Archived plans are listed only among those to be swept.
            for index in ("plans", "sweeps"):
                for _, plan_id in self._connection.walk(self._key(index)):
                    self.of_plan(plan_id)
            with self._connection.redis() as client:
                client.hset(self._key("fleet"), "format", FORMAT)

    def of_plan(self, plan_id: str, *, restored: bool = False) -> None:
        """Upgrades one plan if it has the field `scope`, as only format 1 does, or if it was `restored`."""
        with self._connection.redis() as client:
            scope, total = client.hmget(self._key("plan", plan_id), "scope", "stored")
            stored = client.get(self._key("plan", plan_id, "change"))
        if scope is None and not restored:
            return
        definition = None
        with suppress(*_DAMAGE):
            definition = stored and DEFINITION.decode(stored)
        for ids in chunks((task_id(plan_id, at) for at in range(int(total or 0))), _CHUNK):
            while ids:
                tasks = [self._upgraded_task(id, fields, definition) for id, fields in self._read(ids)]
                ids = self._write_tasks(scope, tasks)
        with self._connection.redis() as client:
            client.hdel(self._key("plan", plan_id), "scope")

    def _write_tasks(self, scope: str | None, tasks: list[dict[str, Any]]) -> list[str]:
        """Returns the ids of the Tasks that were left out, because they changed after they were read."""
        return list(self._connection.run("ledger/upkeep/upgrade_tasks", scope=scope, tasks=tasks))

    def _read(self, ids: list[str]) -> Iterator[tuple[str, Mapping[str, str | None]]]:
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            for id in ids:
                pipe.hmget(self._key("task", id), _FIELDS)
            found = pipe.execute()
        return ((id, dict(zip(_FIELDS, values, strict=True))) for id, values in zip(ids, found, strict=True))

    def _upgraded_task(
        self, id: str, fields: Mapping[str, str | None], definition: PlanDefinition | None
    ) -> dict[str, Any]:
        """Returns a Task as upgrade_tasks.lua takes it.

        For an archived or damaged one, only the index moves.
        """
        if not (definition and fields["state"]):
            return {"id": id}
        try:
            task = TASK.decode(fields["state"])
            task = self._replayed(task, fields["entries"] or "") if task.undo else task
            outputs, state = (
                DATA.decode(fields[name] or DATA.encode({})) for name in ("outputs", "step_state")
            )
        except _DAMAGE:
            return {"id": id}
        plan = PlanInfo(task.plan_id, definition.name, definition.version)
        variables = variables_for(plan, definition.vars, task.tenant, outputs, None, definition.firing)
        upgraded = {"id": id, "version": task.version, **self._step_state(task, definition, variables, state)}
        if fields["first_took"]:
            upgraded |= self._changes(task, definition, variables)
        return {**upgraded, "fields": task_fields(task)}

    def _replayed(self, task: Task, entries: str) -> Task:
        """Rebuilds a Task from its events. Returns it unchanged if they do not lead to the same version."""
        with self._connection.redis() as client, client.pipeline(transaction=False) as pipe:
            for entry in entries.split():
                pipe.xrange(self._key("plan", task.plan_id, "events"), entry, entry)
            written = [fields["events"] for found in pipe.execute() for _, fields in found]
        replayed = Task(id=task.id)
        with suppress(Refused, *_DAMAGE):
            for event in chain.from_iterable(map(EVENTS.decode, written)):
                if event.task_id == task.id:
                    replayed.apply(event)
        return replayed if replayed.version == task.version else task

    def _changes(self, task: Task, definition: PlanDefinition, variables: Variables) -> dict[str, Any]:
        """Returns what the Task has acted on. `subjects` is left out if a target cannot be rendered here."""
        tried = dict(task.tried)
        if task.progress and task.phase is Phase.STAGES:
            tried[task.stage] = max(tried.get(task.stage, 0), task.progress.step + 1)
        specs = [spec for at, steps in tried.items() for spec in definition.stages[at].steps[:steps]]
        found = [self._types.subjects(spec, variables) for spec in specs]
        secret_keys: list[str] = []
        for spec, subjects in zip(specs, found, strict=True):
            if writes_secret(spec, definition):
                secret_keys += keys_among(subjects or ())
        changes: dict[str, Any] = {"secret_keys": secret_keys}
        if None not in found:
            every = (subject for subjects in found for subject in subjects or ())
            changes["subjects"] = " ".join(["", *every, ""])
        return changes

    def _step_state(
        self, task: Task, definition: PlanDefinition, variables: Variables, state: dict[str, Any]
    ) -> dict[str, str]:
        """Upgrades the state of the Task's current step, and makes the Task watch what that step has sent."""
        if not (task.progress and task.phase is Phase.STAGES and state):
            return {}
        spec = definition.stages[task.stage].steps[task.progress.step]
        cls = self._types.find(spec["type"]) or BaseStep
        if (upgraded := cls.upgrade_state(snake_keys(spec), state, variables)) is None:
            return {}
        task.unsettle(self._types.describe(spec), task.updated_at, watched=upgraded.watched)
        return {"step_state": DATA.encode(upgraded.state)}
