"""Commands for dead letters."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import typer

from executor.access import dead_letters
from executor.access.dead_letters import DeadCause
from executor.cli import options
from executor.cli.client import Client
from executor.cli.confirmation import confirm_if_more_follows
from executor.cli.exits import Exit
from executor.cli.output import (
    logs_command,
    print_json,
    print_table,
    printable,
    printable_lines,
    stderr,
    stdout,
    warn,
)
from executor.cli.status import print_tasks
from executor.domain.errors import BadInput, Changed
from executor.domain.failure import CHANGED, SUPERSEDED
from executor.domain.states import TaskStatus
from executor.domain.text import first_few
from executor.domain.view import clock
from executor.status.consequences import Consequences
from executor.status.views import DeadLetterView, TaskView

app = typer.Typer(
    help="Manage dead letters: the Tasks that failed, or failed to roll back.", no_args_is_help=True
)

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="ID", help="The ids of dead letters, as `dlq list` prints them.")
]
Plan = Annotated[
    str | None,
    typer.Option("--plan", metavar="PLAN", help="Select the dead letters of this plan, by its id or name."),
]
Code = Annotated[
    str | None,
    typer.Option(
        "--code",
        metavar="CODE",
        help="Select the dead letters with this failure code, such as HTTP_503. "
        "Without --plan, this covers every plan.",
    ),
]
Stage = Annotated[
    str | None,
    typer.Option(
        "--stage", metavar="STAGE", help="Of those, select only the ones that failed in this stage."
    ),
]


class _Client(Client):
    def causes(
        self, plan: str | None, code: str | None, stage: str | None
    ) -> list[tuple[DeadCause, list[DeadLetterView]]]:
        """Returns each cause with its first few dead letters, or with all if a plan and a code are given."""
        finder, found = self._actor.finder, []
        for cause in dead_letters.causes(finder, self._actor.system.memo, plan, code, stage):
            if plan and code:
                found.append((cause, self.dead_letters(plan=cause.plan_id, code=code, stage=cause.stage)))
            else:
                found.append((cause, list(dead_letters.describe(finder, cause.examples))))
        return found


@app.command("list")
def list_(plan: Plan = None, code: Code = None, stage: Stage = None, json: options.Json = False) -> None:
    """List dead letters, grouped by cause: a plan, a failure code and a stage.

    Each group shows its first 10. To see all of a group, give both --plan and --code.
    """
    with _Client() as client:
        letters = client.dead_letters(plan=plan, code=code, stage=stage) if json else []
        causes = [] if json else client.causes(plan, code, stage)
        warn(
            f"{subscription.dead_letters:,} events could not be delivered. To list them: "
            f"executor subscription dead {subscription.name}"
            for subscription in client.subscriptions.list()
            if subscription.dead_letters
        )
    if json:
        print_json(letters)
        return
    for cause, shown in causes:
        _print_cause(cause, shown)
    if causes[1:]:
        stdout.print(
            f"In all: {sum(cause.count for cause, _ in causes):,} dead letters, of {len(causes):,} causes."
        )
    stdout.print(f"Next: executor dlq show {causes[0][0].examples[0]}" if causes else "No dead letters.")


@app.command()
def show(
    ids: Ids = None, plan: Plan = None, code: Code = None, stage: Stage = None, json: options.Json = False
) -> None:
    """Show dead letters' recent errors and last response, and what to do next.

    Select them by id, --plan or --code. With --json, one id prints an object, and any other selection prints
    an array.
    """
    if not (ids or plan or code):
        raise BadInput("Choose dead letters by id, --plan or --code.")
    with Client() as client:
        letters = client.dead_letters(*ids or (), plan=plan, code=code, stage=stage)
    if json:
        print_json(letters[0] if letters and len(ids or ()) == 1 else letters)
    else:
        stdout.print(
            "\n\n".join("\n".join(map(printable_lines, _lines(letter))) for letter in letters)
            or "No dead letters."
        )


@app.command()
def redrive(
    ids: Ids = None,
    plan: Plan = None,
    code: Code = None,
    stage: Stage = None,
    from_start: options.FromStart = False,
    force: options.Force = False,
    reason: options.Reason = None,
    wait: options.Wait = False,
    yes: options.Yes = False,
    json: options.Json = False,
) -> None:
    """Retry dead letters.

    Select them by id, --plan or --code. A failed Task runs its failed stage again. If its rollback failed,
    the rollback continues instead. On a terminal, this asks first if untouched tenants would then start, or
    if --force would overwrite a later change.
    """
    with Client() as client:
        letters = client.dead_letters(plan=plan, code=code, stage=stage)
        undoing = {letter.id for letter in letters if letter.status is TaskStatus.ROLLBACK_FAILED}
        # The redrive names the dead letters that the question was about, and so leaves out later ones.
        chosen = ids or [letter.id for letter in letters if plan or code]
        if chosen:
            _confirm(
                partial(
                    client.preview_redrive,
                    *chosen,
                    plan=plan,
                    code=code,
                    stage=stage,
                    from_start=from_start,
                    force=force,
                ),
                yes,
            )
        tasks = client.redrive(
            *chosen,
            plan=plan,
            code=code,
            stage=stage,
            from_start=from_start,
            force=force,
            reason=reason,
            wait=wait,
        )
        plans = map(client.status, sorted({task.plan_id for task in tasks}) if wait else ())
        failures = [f"Plan {view.id}: {view.stopped_by}" for view in plans if view.stopped_by]
    _report(tasks, json)
    if failures:
        stderr.print(*map(printable, failures), sep="\n")
        raise typer.Exit(Exit.FAILED)
    if wait:
        asked_for = len(set(ids)) if ids else len(letters)
        raise typer.Exit(_exit_for_redrive(tasks, undoing, asked_for))


@app.command()
def drop(
    ids: Ids = None,
    plan: Plan = None,
    code: Code = None,
    stage: Stage = None,
    reason: options.Reason = None,
    json: options.Json = False,
) -> None:
    """Record that you fixed dead letters by hand, and remove them from the list.

    Select them by id, --plan or --code. The tenants are not touched, and the Tasks keep their status. A later
    `retry` of the plan skips them, unless you name them with --tenant.
    """
    with Client() as client:
        tasks = client.drop(*ids or (), plan=plan, code=code, stage=stage, reason=reason)
        _report(tasks, json)
        warn(_still_partial(client, tasks))


def _still_partial(client: Client, dropped: list[TaskView]) -> Iterator[str]:
    """Yields a hint for each plan whose dropped Tasks leave tenants `partial`."""
    pairs = {(task.plan_id, task.tenant) for task in dropped}
    for plan in map(client.status, sorted({task.plan_id for task in dropped})):
        rows = client.versions(plan.name, state="partial")
        if left := [row.tenant for row in rows if (plan.id, row.tenant) in pairs]:
            yield (
                f"{first_few(left)}: still `partial` in {plan.name}. Record the version after the fix: "
                f"executor record {shlex.quote(plan.name)} VERSION --tenant {shlex.quote(left[0])} --replace"
            )


def _confirm(preview: Callable[[], list[Consequences]], yes: bool) -> None:
    """Asks if need be. Raises Changed if, by the time of the answer, more would follow than was said."""
    if confirm_if_more_follows(shown := preview(), yes):
        stamps = {effects.plan_id: effects.stamp for effects in shown}
        if any(now.applies and not now.is_within(stamps.get(now.plan_id, "")) for now in preview()):
            raise Changed(
                "Nothing was done, because the plan has changed since the question. Run this again."
            )


def _exit_for_redrive(tasks: list[TaskView], undoing: set[str], asked_for: int) -> Exit:
    """Returns the exit code of a redrive. `undoing` has the ids of the Tasks whose rollback was retried."""
    if not all(task.status.ended for task in tasks):
        return Exit.NEEDS_PERSON
    fixed = [
        task
        for task in tasks
        if task.status is (TaskStatus.ROLLED_BACK if task.id in undoing else TaskStatus.COMPLETED)
    ]
    # A Task that was left out, or whose rollback left an effect behind, is not wholly fixed.
    wholly_fixed = sum(not task.not_undone for task in fixed)
    if wholly_fixed >= max(asked_for, len(tasks)):
        return Exit.DONE
    return Exit.PARTIAL if fixed else Exit.FAILED


def _report(tasks: list[TaskView], json: bool) -> None:
    if json:
        print_json(tasks)
    elif tasks:
        print_tasks(tasks)
    else:
        stdout.print("No dead letter matches, so nothing was changed. `executor dlq list` shows them all.")


def _print_cause(cause: DeadCause, shown: list[DeadLetterView]) -> None:
    plan = f"plan {cause.plan_name} {cause.plan_id}, version {cause.plan_version}"
    stdout.print(printable(f"{cause.count:,} x {cause.code} in {plan}, stage {cause.stage}"), style="red")
    print_table(
        ("ID", "TENANT", "STATUS", "STAGE", "ATTEMPTS", "MESSAGE"),
        (
            (letter.id, letter.tenant, letter.status, letter.stage, str(letter.attempts), letter.message)
            for letter in shown
        ),
    )
    if (more := cause.count - len(shown)) > 0:
        filters = shlex.join(["--plan", cause.plan_id, "--code", cause.code, "--stage", cause.stage])
        stdout.print(printable(f"and {more:,} more: executor dlq list {filters}"))
    if caught_up := [letter.tenant for letter in shown if letter.caught_up]:
        stdout.print(printable(f"Of these, at version {cause.plan_version} now: {first_few(caught_up)}"))
    if logged := next((letter for letter in shown if letter.has_log), None):
        stdout.print(f"To read a log: {logs_command(logged.plan_id, logged.tenant)}")
    stdout.print()


def _lines(letter: DeadLetterView) -> list[str]:
    response, original = letter.last_response, letter.original_failure
    return [
        f"{letter.id}  tenant {letter.tenant}  plan {letter.plan_name}  {letter.status}",
        f"{letter.code} ({letter.type}) in stage {letter.stage}: {letter.message}",
        *([f"Before the rollback, in stage {original.stage}: {original}"] if original else []),
        *([f"The tenant has version {letter.plan_version} now."] if letter.caught_up else []),
        f"Attempts: {letter.attempts}",
        *(f"  {clock(attempt.at)}  {attempt.code}: {attempt.message}" for attempt in letter.history),
        f"Last response: {f'{response.status} {response.body}' if response else 'none'}",
        *([f"Its log: {logs_command(letter.plan_id, letter.tenant)}"] if letter.has_log else []),
        f"Next: {_next_step(letter)}",
    ]


def _next_step(letter: DeadLetterView) -> str:
    drop = f"executor dlq drop {letter.id} --reason WHY"
    if letter.caught_up:
        return f"{drop}, unless this plan was to repair the tenant: executor dlq redrive {letter.id} --wait"
    if letter.code == "IRREVERSIBLE":
        return f"fix the tenant by hand, then {drop}"
    if letter.code in (CHANGED, SUPERSEDED):
        return f"executor dlq redrive {letter.id} --force --wait to overwrite the later change, or {drop}"
    return f"executor dlq redrive {letter.id} --wait, or {drop}"
