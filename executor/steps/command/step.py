"""What a `command` step does to its Task: when its program runs, and what each way of ending means."""

import math
import shlex
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from executor.broker.calls import Recall
from executor.domain.failure import OUTCOME_UNKNOWN, FailureType
from executor.domain.outcomes import Fault, Wait
from executor.domain.spec import StepSpec
from executor.domain.superseding import Subject, other_subject
from executor.domain.values import as_list, as_text, format_duration
from executor.settings.commands import CommandSettings
from executor.steps.base import Effect, Preview
from executor.steps.command.fields import DEFAULT_GRACE, CommandFields
from executor.steps.command.output import Stream
from executor.steps.command.program import Ending, Launch, run_program
from executor.steps.command.scripts import script_file
from executor.steps.command.tries import Outcome, Tries, seconds_until_gone, started
from executor.steps.context import Journal, RunContext
from executor.steps.targets import Targets, unknown

_NOT_STARTED = "COMMAND_NOT_STARTED"
# A message must fit in a failure whole, because the cause is at its end.
_MESSAGE_LENGTH = 940
_SHORTEST_END = 200
_DESCRIPTION_LENGTH = 80


class Command(CommandFields):
    can_recall = needs_completed_stage = True
    while_unseen = "{} to be ended, because its worker was lost"

    @classmethod
    def effect(cls, spec: StepSpec) -> Effect:
        if spec.get("read_only") is True:
            return Effect.NONE
        return Effect.LASTING if spec.get("undo") is None else Effect.REVERSIBLE

    @classmethod
    def is_check(cls, spec: StepSpec) -> bool:
        return cls.effect(spec) is Effect.NONE

    @classmethod
    def acts_late(cls, spec: StepSpec) -> bool:
        """The program is watched from before it starts, so losing a worker adds no doubt."""
        return False

    @classmethod
    def may_repeat(cls, spec: StepSpec) -> bool:
        return spec.get("idempotent") is True or spec.get("read_only") is True

    @classmethod
    def describe(cls, spec: StepSpec) -> str:
        """Uses the words as written, so it shows no secret."""
        words = " ".join(" ".join(map(as_text, as_list(spec.get("run")))).split())
        return f"the command `{words[:_DESCRIPTION_LENGTH]}{'…' * (len(words) > _DESCRIPTION_LENGTH)}`"

    @classmethod
    def subjects(cls, fields: Mapping[str, Any]) -> list[Subject]:
        """Plans that run different files with one interpreter are not related by that."""
        line = [as_text(word) for word in fields["run"]]
        return [other_subject("command", " ".join(filter(None, [line[0], script_file(line)])))]

    @classmethod
    def recall(cls, fields: Mapping[str, Any], context: RunContext, resources: Targets) -> Recall:
        return Recall.UNANSWERED if seconds_until_gone(context, DEFAULT_GRACE) else Recall.STOPPED

    def waits(self) -> tuple[float, float]:
        return 0, self.timeout or 0

    def preview(self) -> list[Preview]:
        details = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        details += [f"stdin: {self.stdin}"] if self.stdin else []
        if self.sensitive:
            return [Preview(self.line[0], shlex.join(self.line))]
        details += [f"on rollback: {shlex.join(self.undo_line)}"] if self.undo_line else []
        return [Preview(shlex.join(self.line), "; ".join(details) or None)]

    def run(self, context: RunContext) -> dict[str, Any] | Wait:
        # A preflight shares its journal positions with the first stage, so a read leaves no record.
        tries = Tries(context, None) if self.read_only else Tries.of_run(context)
        return self._once(self.line, self.stdin, context, tries, repeatable=self.idempotent or self.read_only)

    def undo(self, context: RunContext, journal: Journal) -> Wait | None:
        if not (records := started(journal.own)):
            return None
        if (outcome := records[-1]["outcome"]) != Outcome.SUCCEEDED or not self.undo_line:
            what = self.describe({"run": [getattr(word, "template", word) for word in self.line]})
            how = "failed" if outcome == Outcome.FAILED else "was interrupted"
            context.leave(f"{what} {how}, so its `undo` was passed over")
            return None
        # `idempotent` says nothing of the undo: `upgrade head` is safe to repeat, and `downgrade -1` is not.
        result = self._once(
            self.undo_line, "", context, Tries.of_undo(context, records[-1]), repeatable=False
        )
        return result if isinstance(result, Wait) else None

    def _once(
        self, line: list[str], stdin: str, context: RunContext, tries: Tries, *, repeatable: bool
    ) -> dict[str, Any] | Wait:
        """Runs the program, unless an earlier try has succeeded, may still run, or must not be repeated."""
        if seconds := seconds_until_gone(context, self.grace):
            return Wait(seconds, self.while_unseen.format(line[0]))
        tries.forget_lost_program()
        if latest := tries.latest:
            if latest["outcome"] == Outcome.SUCCEEDED:
                return dict(context.redactor.unseal(latest["output"] or {}))
            if latest["outcome"] == Outcome.INTERRUPTED and not (repeatable or tries.retried_since(latest)):
                raise _unknown(f"{line[0]} was ended by a terminate or the loss of its worker")
            if latest["outcome"] == Outcome.FAILED and not repeatable and tries.failure_stands(latest):
                fault = self._exit_fault(line[0], context.redactor.unseal(latest["output"])["exit_code"])
                if not fault.transient:
                    raise fault
        try:
            return self._try(line, stdin, context, tries, repeatable=repeatable)
        except Fault as fault:
            fault.untried = tries.untried
            raise

    def _try(
        self, line: list[str], stdin: str, context: RunContext, tries: Tries, *, repeatable: bool
    ) -> dict[str, Any]:
        launch = self._launch(line, stdin, context)
        # A sensitive program may print a credential that the redactor has not seen yet.
        log = (lambda text: None) if self.sensitive else context.log
        stdout, stderr = Stream(log, context.redactor.masker()), Stream(log, context.redactor.masker())
        tries.begin(self.grace)
        ending = run_program(launch, context.guard, stdout.write, stderr.write)
        outcome, output = self._outcome_of(ending), dict[str, Any](exit_code=ending.exit_code)
        if outcome is Outcome.SUCCEEDED and (self.id or self.sensitive):
            output |= stdout.as_output(context.redactor)
        tries.end(outcome, output)
        stdout.close()
        stderr.close()
        if ending.interrupt:
            raise ending.interrupt
        if outcome is Outcome.SUCCEEDED:
            return output
        fault = self._fault(line[0], ending, context, repeatable=repeatable)
        room = max(_MESSAGE_LENGTH - len(str(fault)), _SHORTEST_END)
        if printed := stderr.end(room, context.redactor) or stdout.end(room, context.redactor):
            fault.args = (f"{fault}: {printed}",)
        raise fault

    def _launch(self, line: list[str], stdin: str, context: RunContext) -> Launch:
        name, targets = line[0], self._targets
        if (command := targets.commands.get(name)) is None:
            if not (targets.any_program and context.folder):
                error = unknown("command", name, targets.commands)
                raise Fault(str(error), code=error.code)
            command = CommandSettings(run=[name], cwd=Path(context.folder))
        given = {"TENANT_ID": as_text(context.tenant["id"]), "IDEMPOTENCY_KEY": context.idempotency_key}
        variables = given | command.environment() | self.env
        try:
            path = command.locate(variables)
        except OSError as error:
            raise Fault(f"{name} was not started: {error}", code=_NOT_STARTED) from None
        arguments = [path, *command.run[1:], *line[1:]]
        return Launch(path, arguments, variables, command.cwd, stdin, self.timeout or math.inf, self.grace)

    def _outcome_of(self, ending: Ending) -> Outcome:
        if ending.not_started:
            return Outcome.NOT_STARTED
        if ending.exit_code is None or ending.exit_code < 0:
            return Outcome.INTERRUPTED
        return Outcome.SUCCEEDED if ending.exit_code in self.ok_codes else Outcome.FAILED

    def _exit_fault(self, name: str, code: int) -> Fault:
        message = f"{name} exited with code {code}"
        return Fault(message, code=f"EXIT_{code}", transient=code in self.retry_codes)

    def _fault(self, name: str, ending: Ending, context: RunContext, *, repeatable: bool) -> Fault:
        code = ending.exit_code
        if ending.not_started:
            message = f"{name} was not started: {ending.not_started}"
            return Fault(message, code=_NOT_STARTED, transient=ending.transient)
        if code is not None and code >= 0:
            return self._exit_fault(name, code)
        if code is not None:
            fault = Fault(f"{name} died of signal {-code} ({signal.strsignal(-code)})", code="COMMAND_KILLED")
        elif not ending.timed_out:
            fault = Fault(f"{name} was ended, because its worker stalled or stopped", code="COMMAND_KILLED")
        elif self.timeout and context.guard.time_left() > 0:
            message = f"{name} was ended at its time-out of {format_duration(self.timeout)}"
            fault = Fault(message, code="COMMAND_TIMEOUT", type=FailureType.TIMEOUT)
        else:
            message = f"{name} was ended when its stage's time ran out"
            fault = Fault(message, code="STAGE_TIMEOUT", type=FailureType.TIMEOUT)
        fault.transient = True
        return fault if repeatable else _unknown(str(fault))


def _unknown(why: str) -> Fault:
    message = f"{why}, and may have done part of its work; check the tenant before you retry"
    return Fault(message, code=OUTCOME_UNKNOWN)
