"""The `executor` command: lists the subcommands, and turns their errors into exit codes."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from executor.cli import (
    admin,
    control,
    diff,
    dlq,
    freeze,
    gates,
    history,
    logs,
    plans,
    processes,
    report,
    schedule,
    status,
    subscription,
    verify,
    versions,
)
from executor.cli.completion import add_lookups, is_completing, typed_subcommand
from executor.cli.errors import report_error
from executor.cli.exits import EXIT_CODES_HELP, Exit
from executor.cli.help import correct_help
from executor.cli.output import LogToConsole, has_document
from executor.domain.errors import BadInput

_HELP = """Roll a change across thousands of tenants, safely.

A plan describes the change. It has one Task for each tenant, and each Task runs the plan's stages in order.

In an incident, `executor plans` finds the plan, and `executor pause PLAN` stops it until you resume it.
`executor status PLAN` shows what failed. Read `executor rollback --help` before you undo anything.
"""

app = typer.Typer(
    help=_HELP,
    epilog=EXIT_CODES_HELP,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)

command: Callable[..., None]
for command in (plans.run, plans.validate, diff.diff, plans.submit, plans.wait, plans.schema):
    epilog = EXIT_CODES_HELP if command in (plans.run, plans.submit, plans.wait) else None
    app.command(rich_help_panel="Run plans", epilog=epilog)(command)
app.add_typer(schedule.app, name="schedule", rich_help_panel="Run plans")
for command in control.COMMANDS:
    app.command(rich_help_panel="Control", epilog=EXIT_CODES_HELP)(command)
app.command(
    "revoke", short_help="Another name for cancel.", rich_help_panel="Control", epilog=EXIT_CODES_HELP
)(control.cancel)
for command in (versions.record, versions.forget):
    app.command(rich_help_panel="Control")(command)
app.add_typer(freeze.app, name="freeze", rich_help_panel="Control")
app.add_typer(dlq.app, name="dlq", rich_help_panel="Control")
for command in (status.plans, status.status, status.tasks, status.tenant, versions.versions, verify.verify):
    app.command(rich_help_panel="Inspect")(command)
for command in (gates.gates, logs.logs, logs.outputs, status.events, status.doctor):
    app.command(rich_help_panel="Inspect")(command)
for command in (report.report, history.replay, history.export, history.archive, history.restore):
    app.command(rich_help_panel="History")(command)
app.add_typer(subscription.app, name="subscription", rich_help_panel="History")
app.add_typer(admin.tokens, name="token", rich_help_panel="Access")
app.command(rich_help_panel="Access")(admin.audit)
for command in (processes.up, processes.serve):
    app.command(rich_help_panel="Processes")(command)
for command in (processes.worker, processes.beat, processes.flower):
    # These commands pass all their options on to Celery or Flower, including --help.
    pass_through = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(rich_help_panel="Processes", context_settings=pass_through, add_help_option=False)(command)


def _print_version(asked: bool) -> None:
    if asked and not is_completing():
        print(version("rollout-executor"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print Executor's version.")
    ] = False,
) -> None:
    logging.basicConfig(handlers=[LogToConsole()])


def main() -> NoReturn:
    has_document.set(False)
    try:
        # `executor.__main__` blocks Ctrl-C while this module loads, so that it is reported like any other.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        code = _run()
    except (Exception, KeyboardInterrupt) as error:
        code = report_error(error)
    sys.exit(code)


def _run() -> int:
    try:
        # An argument that is not valid text could be neither looked up nor stored.
        "".join(sys.argv[1:]).encode()
    except UnicodeEncodeError:
        raise BadInput("An argument is not valid UTF-8.") from None
    root = typer.main.get_command(_app_for(typed_subcommand() if is_completing() else sys.argv[1:]))
    correct_help(root)
    if is_completing():
        add_lookups(root)
    try:
        code: int = root.main(prog_name="executor", standalone_mode=False) or Exit.DONE
    finally:
        with suppress(BrokenPipeError):
            print(end="", flush=True)
    if code == Exit.INTERRUPTED:  # Typer catches Ctrl-C, and returns this code.
        raise KeyboardInterrupt
    return code


def _app_for(arguments: list[str]) -> typer.Typer:
    """Returns the app with only the subcommand that is run, because Typer takes long to build them all.

    If the first argument is not a subcommand, the app keeps them all, for its help and its suggestions.
    """
    name, narrowed = next(iter(arguments), ""), copy(app)
    narrowed.registered_groups = [group for group in app.registered_groups if group.name == name]
    narrowed.registered_commands = [
        command
        for command in app.registered_commands
        if name == (command.name or getattr(command.callback, "__name__", None))
    ]
    return narrowed if narrowed.registered_groups or narrowed.registered_commands else app
