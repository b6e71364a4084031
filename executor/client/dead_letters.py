"""The client's methods for dead letters."""

from collections.abc import Iterator, Sequence

from executor.client.base import Base
from executor.domain.errors import BadInput, NotFound
from executor.domain.polling import Polls
from executor.domain.request import Action
from executor.domain.task import plan_id_of
from executor.engine import actions, dead_letters
from executor.engine.selection import Selection
from executor.engine.wait import Waiting
from executor.status.tasks import describe_dead_letters
from executor.status.views import DeadLetterView, TaskView


class DeadLetters(Base):
    def dead_letters(
        self, *ids: str, plan: str | None = None, code: str | None = None, stage: str | None = None
    ) -> list[DeadLetterView]:
        """Returns the Tasks that have failed and wait for a person, ordered by failure code, plan and stage.

        Task `ids`, a `plan`, a failure `code` and the `stage` that failed each narrow the list.
        """
        records = self._actor.finder.dead_letters(ids, plan, code, stage)
        if ids and (task := next((record.task for record in records if not record.task.dead), None)):
            dropped = ", and dropped" if task.dropped else ""
            raise NotFound(f"{task.id} is not a dead letter. It is {task.status}{dropped}.")
        return list(describe_dead_letters(self._engine, records))

    def redrive(
        self,
        *ids: str,
        plan: str | None = None,
        code: str | None = None,
        stage: str | None = None,
        from_start: bool = False,
        force: bool = False,
        reason: str | None = None,
        wait: bool = False,
    ) -> list[TaskView]:
        """Retries the dead letters with these `ids`, or those of a `plan` or a failure `code`.

        Returns their Tasks. `stage` narrows the choice to those that failed in it. The other arguments
        are those of `retry`.
        """
        flags = {"from_start": from_start, "force": force}
        return self._on_dead_letters(Action.RETRY, ids, plan, code, stage, reason, wait, **flags)

    def drop(
        self,
        *ids: str,
        plan: str | None = None,
        code: str | None = None,
        stage: str | None = None,
        reason: str | None = None,
    ) -> list[TaskView]:
        """Records that dead letters were dealt with by hand, and returns their Tasks.

        The Tasks keep their status, and a retry of their plan skips them.
        """
        return self._on_dead_letters(Action.DROP, ids, plan, code, stage, reason, wait=False)

    def _on_dead_letters(
        self,
        action: Action,
        ids: Sequence[str],
        plan: str | None,
        code: str | None,
        stage: str | None,
        reason: str | None,
        wait: bool,
        **flags: bool,
    ) -> list[TaskView]:
        name = "redrive" if action is Action.RETRY else action
        with self._actor.audit(
            name, plan, ids=ids or None, code=code, stage=stage, reason=reason, **flags
        ) as act:
            if not ids and plan is None and code is None:
                raise BadInput("Choose dead letters by id, plan or code.")
            request = actions.ask(self._engine, action, self._actor.by, reason, **flags)
            records = self._actor.finder.dead_letters(ids, plan, code, stage)
            if action is Action.RETRY:
                for plan_id in {record.task.plan_id for record in records}:
                    self._actor.finder.require_may_retry(plan_id)
            verdict = dead_letters.act_on(self._engine, records, request, named=bool(ids))
            act.details["ids"] = sorted(verdict.accepted)
            act.details["plans"] = sorted({plan_id_of(id) for id in verdict.accepted})
            self._actor.warn(verdict.left_out, act)
        selections = dead_letters.by_plan(verdict.accepted)
        return self._actor.finish(self._tasks_after(selections, wait))

    def _tasks_after(self, selections: Sequence[Selection], wait: bool) -> Polls[list[TaskView]]:
        with self._system.get().local_worker.available():
            for selection in selections if wait else ():
                yield from self._wait_polls(selection, Waiting())
        return [task for selection in selections for task in self._tasks(selection)]

    def _tasks(self, selection: Selection) -> Iterator[TaskView]:
        return self._actor.finder.describe_tasks(self._engine.tasks.read(selection.task_ids))
