"""Makes up the evidence of a correct chaos run, for a test to spoil. Each event and hit takes a second."""

from dataclasses import replace
from datetime import UTC, datetime

from chaos.checker import check
from chaos.evidence import Adoption, Diary, Evidence, Fault, PlanRecord, Request, Submission, Write
from chaos.plans import ACKED, BRIEF, EFFECTS, UNDONE_BY_REQUEST
from executor import EventView, PlanStatus, PlanView, ReplayView, TaskStatus, TaskView

# The step of each stage that writes to the store.
_WRITES = {"prepare": "1", "switch": "0", "migrate": "0", "notify": "0"}


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


class Story:
    def __init__(self):
        self.evidence = Evidence([], [], {}, {}, [], Diary(), [], [], {}, [], [], [])
        self.now = 0

    def tick(self):
        self.now += 1
        return self.now

    @property
    def broken(self):
        return check(self.evidence).broken

    def fault(self, kind, victim="default-0"):
        self.evidence.faults.append(Fault(kind, victim, self.tick(), self.tick()))

    def plan(self, id, *tenants, cap=10, per={}, name=None, scope="default", stages=BRIEF):  # noqa: B006
        """Adds a plan, and returns its Tasks. They are COMPLETED unless the test changes their status."""
        view = PlanView.model_construct(
            id=id,
            name=name or id,
            version=id,
            status=PlanStatus.COMPLETED,
            counts={},
            in_flight=0,
            max_concurrency_per=per,
            over_budget=None,
            waiting_for=None,
        )
        record = PlanRecord(view, [], [], ReplayView.model_construct(consistent=True, differences=[]))
        self.evidence.plans.append(record)
        self.evidence.diary.submissions.append(Submission(f"{view.name} {id}", list(tenants), [id]))
        self.event(record, "PlanCreated", spec={"max_concurrency": cap, "scope": scope})
        return [Task(self, record, tenant, stages) for tenant in tenants]

    def event(self, record, type, tenant=None, **data):
        at = moment(self.tick())
        record.events.append(
            EventView.model_construct(type=type, tenant=tenant, task_id=tenant, recorded_at=at, data=data)
        )


class Task:
    def __init__(self, story, plan, tenant, stages):
        self.story, self.plan, self.tenant, self.stages = story, plan, tenant, stages
        self._index, self._found = len(plan.tasks), {}
        plan.tasks.append(
            TaskView.model_construct(
                id=tenant,
                plan_id=plan.view.id,
                tenant=tenant,
                status=TaskStatus.COMPLETED,
                stages=list(stages),
                completed_stages=[],
                superseded_by=None,
            )
        )
        self.event("TaskCreated")

    def event(self, type, **data):
        self.story.event(self.plan, type, self.tenant, **data)

    def plan_is(self, **fields):
        self.plan.view = self.plan.view.model_copy(update=fields)

    def is_(self, status):
        self.plan.tasks[self._index] = self.plan.tasks[self._index].model_copy(update={"status": status})
        self.plan_is(status=PlanStatus.PARTIAL_FAILED)

    def _hit(self, unit, step):
        plan, at = self.plan.view.id, self.story.tick()
        return {
            "at": at,
            "plan": plan,
            "tenant": self.tenant,
            "unit": unit,
            "step": step,
            "worker": "default-0",
        }

    def request(self, unit="prepare", step="0", **fields):
        view, hit = self.plan.view, self._hit(unit, step)
        took_effect = hit["at"] if fields.get("status", 200) == 200 else None
        key, label = f"{view.id} {self.tenant} {unit}", f"{view.name} {view.version}"
        self.story.evidence.requests.append(
            replace(Request(**hit, key=key, label=label, took_effect=took_effect), **fields)
        )

    def take_effect(self, unit):
        """Makes the Task's request in that work unit take effect only now."""
        requests = self.story.evidence.requests
        (at,) = [at for at, request in enumerate(requests) if request.unit == unit]
        requests[at] = replace(requests[at], took_effect=self.story.tick())

    def write(self, stage, value=None, restores=False):
        evidence, location = self.story.evidence, f"{stage} {self.tenant}"
        hit = self._hit(f"undo {stage}", "restore") if restores else self._hit(stage, _WRITES[stage])
        evidence.writes.append(Write(**hit, location=location, value=value))
        self._found.setdefault(stage, evidence.values_after.get(location))
        evidence.values_after[location] = value
        if stage == ACKED:
            evidence.adoptions.append(Adoption(self.story.tick(), location, value))

    def begin(self):
        """Runs the Task up to and including its first request."""
        self.event("TaskStageStarted", stage="prepare")
        self.request()

    def finish(self):
        """Runs the rest of the Task, after its first request."""
        for stage in self.stages:
            steps = EFFECTS[stage]
            for step in range(int(steps[-1]) + 1):
                if step:
                    self.event("TaskStepCompleted", stage=stage, step=step - 1)
                elif stage == "prepare":
                    continue
                else:
                    self.event("TaskStageStarted", stage=stage)
                if _WRITES.get(stage) == str(step):
                    self.write(stage, self.plan.view.id + " by default-0" * (stage != ACKED))
                elif str(step) in steps:
                    self.request(stage, str(step))
            self.event("TaskStageCompleted", stage=stage)
        self.event("TaskCompleted")

    def run(self):
        self.begin()
        self.finish()

    def undo(self, stages=None, restores=True, tells=True, found={}, not_undone=("verify: POST",), **flags):  # noqa: B006
        self.event("TaskRollbackStarted", reason=None, **flags)
        for stage in [name for name in self.stages[::-1] if name != "verify"] if stages is None else stages:
            self.event("TaskUndoStarted", stage=f"undo {stage}")
            if tells and stage == "migrate":
                self.request("undo migrate", "own")
            if restores and stage in self._found:
                self.write(stage, (self._found | found)[stage], restores=True)
            if tells and stage in UNDONE_BY_REQUEST:
                self.request(f"undo {stage}", "request")
            self.event("TaskUndoCompleted", stage=f"undo {stage}")
        self.event("TaskRolledBack", not_undone=list(not_undone))
        self.is_(TaskStatus.ROLLED_BACK)
