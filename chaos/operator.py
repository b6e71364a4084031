"""The simulated operator keeps several plans running, and acts on them through the public client.

It submits every third plan with `send_task`.
"""

import random
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

from chaos.evidence import Act, Diary, Submission
from chaos.plans import RACING, Spec, label_of
from chaos.sender import Sender
from executor import Client, Overloaded, PlanStatus, PlanView, Refused, TaskStatus, Unreachable
from executor.ledger.blockers import BlockerKind

# The operator acts on this many of the latest plans, so it also reaches some that have just ended.
_RECENT_PLANS = 7


@dataclass(frozen=True)
class _Action:
    method: str
    options: dict[str, Any] = field(default_factory=dict)
    # The action names a few Tasks that have one of these statuses. With no statuses, it applies to the plan.
    statuses: tuple[TaskStatus, ...] = ()


_UNDER_WAY = (TaskStatus.RUNNING,)
_STOPPED = (TaskStatus.FAILED, TaskStatus.CANCELLED, TaskStatus.ROLLED_BACK, TaskStatus.ROLLBACK_FAILED)
ACTIONS = {
    "pause": _Action("pause"),
    "pause tenants": _Action("pause", statuses=_UNDER_WAY),
    "cancel tenants": _Action("cancel", statuses=_UNDER_WAY),
    "terminate tenants": _Action("cancel", {"terminate": True}, _UNDER_WAY),
    "terminate tenants by force": _Action("cancel", {"force": True}, _UNDER_WAY),
    "retry": _Action("retry"),
    "retry tenants": _Action("retry", statuses=_STOPPED),
    "retry tenants from the start": _Action("retry", {"from_start": True}, _STOPPED),
    "retry tenants by force": _Action("retry", {"force": True}, (TaskStatus.FAILED, TaskStatus.CANCELLED)),
    "roll back tenants": _Action("rollback", statuses=(TaskStatus.COMPLETED, TaskStatus.RUNNING)),
    "update": _Action("update"),
}
# These actions end a plan. They are used rarely, or no plan would get far.
FINAL_ACTIONS = {
    "roll back": _Action("rollback"),
    "terminate": _Action("cancel", {"terminate": True}),
    "cancel": _Action("cancel"),
    "terminate and roll back": _Action("rollback", {"terminate": True}),
}


class Operator:
    def __init__(
        self, client: Client, sender: Sender | None, seed: int, rollouts: Iterator[Spec], at_once: int = 4
    ) -> None:
        """Without a `sender`, every plan is submitted with the client. `at_once` is how many plans run."""
        self._at_once = at_once
        self.diary = Diary()
        self.surprises: list[str] = []
        self._client, self._random, self._rollouts = client, random.Random(f"operator {seed}"), rollouts
        self._sender = sender
        # The requests that await an answer, by the number of their submission.
        self._sent: dict[int, str] = {}
        self._specs: list[Spec] = []
        self._views: dict[str, PlanView] = {}
        self._final_actions = cycle(FINAL_ACTIONS.items())
        self._ended_by_hand = 0

    def meddle(self) -> None:
        """Submits plans, unblocks them and acts on one at random. Called repeatedly while faults are on."""
        reached = self._try(self._refresh_views)
        unended = [view for view in self._views.values() if not view.status.ended]
        rollouts = sum(view.name != RACING for view in unended)
        # Submit an extra plan if the ledger did not answer, to test submits during an outage.
        if self._unanswered() or rollouts < self._at_once + (not reached):
            self._try(self._submit_next)
        elif self._random.random() < 0.1:
            self._try(lambda: self._submit(self._random.randrange(len(self._specs))))
        for view in unended:
            if self._random.random() < 0.3:
                self._try(lambda: self._unblock(view))  # noqa: B023
        self._try(self._interfere)

    def settle(self) -> list[PlanView]:
        """Does only what plans need a person for, once the faults are over. Returns the unended plans."""
        if self._unanswered():
            self._try(self._submit_next)
        unended = [view for view in self._client.plans(limit=100_000) if not view.status.ended]
        for view in unended:
            if view.id in self._views:
                self._try(lambda: self._unblock(view))  # noqa: B023
        return unended

    def _try(self, work: Callable[[], object]) -> bool:
        try:
            work()
        except (Unreachable, Overloaded):
            return False
        except Exception:
            self.surprises.append(f"the client raised {traceback.format_exc(limit=-3)}")
        return True

    def _refresh_views(self) -> None:
        recent = list(self._views)[-_RECENT_PLANS:]
        followed = [view.id for view in self._views.values() if view.id in recent or not view.status.ended]
        for plan_id in followed:
            view = self._views[plan_id] = self._client.status(plan_id)
            if view.blocked_by:
                self.diary.blocked.add(plan_id)

    def _unanswered(self) -> bool:
        return bool(self._specs) and not self.diary.submissions[-1].plan_ids

    def _submit_next(self) -> None:
        if not self._unanswered():
            spec = next(self._rollouts)
            self._specs.append(spec)
            self.diary.submissions.append(
                Submission(label_of(spec), [tenant["id"] for tenant in spec["tenants"]])
            )
        self._submit(len(self._specs) - 1)

    def _submit(self, number: int) -> None:
        submission = self.diary.submissions[number]
        try:
            view = (
                self._send(self._sender, number) if self._sender and number % 3 == 1 else self._call(number)
            )
        except (Unreachable, Overloaded):
            submission.errors += 1
            raise
        if view:
            submission.plan_ids.append(view.id)
            self._views[view.id] = view

    def _call(self, number: int) -> PlanView:
        key = self.diary.submissions[number].key
        return self._client.submit(self._specs[number], key=key, hold=number % 5 == 0)

    def _send(self, sender: Sender, number: int) -> PlanView | None:
        """Submits with `send_task`, or checks an unanswered request. Returns the plan once there is one."""
        if number not in self._sent:
            self._sent[number] = sender.send(self._specs[number], self.diary.submissions[number].key)
        sent = sender.answer(self._sent[number])
        view = self._client.status(sent.plan) if sent.plan else None
        if sent.answered:
            del self._sent[number]
        return view

    def _unblock(self, view: PlanView) -> None:
        for method in ("start", "approve", "resume"):
            if method in view.actions:
                self._act(method, view.id, method, reason="chaos")
        if (
            view.waits_for(BlockerKind.WINDOW)
            and TaskStatus.CREATED not in view.counts
            and not view.in_flight
        ):
            self._act("override the window", view.id, "update", override_window="chaos")
        tasks = self._client.tasks(view.id) if view.held else []
        if paused := [task.tenant for task in tasks if task.status is TaskStatus.PAUSED]:
            self._act("resume tenants", view.id, "resume", tenants=paused)

    def _interfere(self) -> None:
        views = list(self._views.values())[-_RECENT_PLANS:]
        self._random.shuffle(views)
        if len(self._views) > 4 * self._ended_by_hand + 3:
            part_done = [
                view
                for view in views
                if view.status is PlanStatus.RUNNING and TaskStatus.COMPLETED in view.counts
            ]
            if part_done:
                self._ended_by_hand += 1
                return self._perform(*next(self._final_actions), part_done)
        # Prefer actions that have not been done yet, so that a short run covers them all.
        names = sorted(ACTIONS.keys() - {act.name for act in self.diary.acts if act.confirmed})
        name = self._random.choice(names if names and self._random.random() < 0.7 else list(ACTIONS))
        return self._perform(name, ACTIONS[name], views)

    def _perform(self, name: str, action: _Action, views: Sequence[PlanView]) -> None:
        for view in views:
            options = dict(action.options)
            if action.method == "update":
                options["max_concurrency"] = max(
                    2, view.max_concurrency + self._random.choice([-3, -1, 1, 3])
                )
                options["priority"] = self._random.choice(["low", "normal", "high"])
            if view.counts.keys() & action.statuses and not view.rollback_begun:
                tenants = [
                    task.tenant for task in self._client.tasks(view.id) if task.status in action.statuses
                ]
                if tenants:
                    options["tenants"] = self._random.sample(
                        tenants, min(len(tenants), self._random.randint(1, 2))
                    )
            if "tenants" in options or (not action.statuses and action.method in view.actions):
                return self._act(name, view.id, action.method, **options)
        return None

    def _act(self, name: str, plan_id: str, method: str, **options: Any) -> None:
        began = time.time()
        # The plan may have changed since it was read, so a refusal is normal.
        with suppress(Refused):
            try:
                getattr(self._client, method)(plan_id, **options)
            except (Unreachable, Overloaded):
                self.diary.acts.append(Act(name, plan_id, began, confirmed=False))
            else:
                self.diary.acts.append(Act(name, plan_id, began, confirmed=True))
