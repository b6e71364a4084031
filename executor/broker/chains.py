"""Builds the messages for admitted Tasks: a Celery group, with a chain of stages for each Task.

Celery's canvas would build the same messages, but slowly, and with a round trip for each link.
"""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from celery import Celery

from executor.broker.wire import queue_entry, sent_event_entry
from executor.domain.hook import Hook
from executor.domain.spec import PlanDefinition
from executor.domain.task import Phase
from executor.ledger.admission import Admitted, Message, StageMessage
from executor.ledger.celery_names import RUN_STAGE, celery_id, queue_for, undo_queue_beside

# Each message carries the rest of its chain, so a long chain is sent in parts.
_LINKS_A_PART = 10

Signature = dict[str, Any]


class Chains:
    def __init__(self, app: Celery, namespace: str, database: int) -> None:
        self._app, self._namespace, self._database = app, namespace, database

    def group(self, tasks: Sequence[tuple[Admitted, PlanDefinition | None]]) -> list[Message]:
        """Returns the first message of each Task's chain."""
        group_id, messages = str(uuid4()), []
        for index, (task, definition) in enumerate(tasks):
            chain = self._chain(task, definition)
            chain[0]["options"] |= {"group_id": group_id, "group_index": index}
            messages.append(self.next_of(chain))
        return messages

    def next_of(
        self, chain: Sequence[Signature], root_id: str | None = None, parent_id: str | None = None
    ) -> Message:
        """Returns the message of a chain's next link, which Celery lists last."""
        *rest, link = chain
        options = dict(link["options"])
        id, queue = options.pop("task_id"), options.pop("queue")
        task = self._app.amqp.as_task_v2(
            id,
            RUN_STAGE,
            link["args"],
            chain=rest,
            root_id=root_id,
            parent_id=parent_id,
            kwargsrepr="{}",
            create_sent_event=True,
            **options,
        )
        # With this, Flower shows a stage by its name while it is still queued.
        task.sent_event["name"] = options["shadow"]
        return queue_entry(task, queue) | sent_event_entry(task.sent_event, queue, self._database)

    def _chain(self, task: Admitted, definition: PlanDefinition | None) -> list[Signature]:
        first, names = task.stage_message, [task.phase.value]
        if task.hook and task.phase is Phase.STAGES:
            names = [task.hook.value]
        elif definition and task.phase is Phase.STAGES:
            names = [stage.name for stage in definition.stages[first.stage :][:_LINKS_A_PART]]
        owner = task.hook or f"tenant {task.tenant}"
        label = f"{owner}, plan {definition.name if definition else first.plan_id}"
        # The gates' looks go the way of rollbacks, so that no backlog of stages delays them.
        goes_first = task.phase is Phase.ROLLBACK or task.hook is Hook.GATES
        queue = queue_for(self._namespace, task.queue, undo=goes_first)
        if goes_first:
            queue = undo_queue_beside(self._namespace, queue) or queue
        links = [
            _link(StageMessage(first.task_id, index, first.epoch), name, label, queue)
            for index, name in enumerate(names, first.stage)
        ]
        return links[::-1]


def _link(stage_message: StageMessage, name: str, label: str, queue: str) -> Signature:
    # Flower shows `shadow` and `argsrepr` in place of the task's name and arguments.
    return {
        "task": RUN_STAGE,
        "args": (stage_message.task_id, stage_message.stage, stage_message.epoch),
        "kwargs": {},
        "options": {"task_id": celery_id(stage_message), "queue": queue, "shadow": name, "argsrepr": label},
        "subtask_type": None,
        "immutable": True,
    }
