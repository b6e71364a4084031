"""The `executor` command."""

import errno
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated

import typer

from executor.cli import admin, control, diff, dlq, history, look, plans, processes, schedule, subscription
from executor.cli.exits import Exit, exit_for_error
from executor.cli.output import LogToConsole, complain
from executor.domain.errors import ExecutorError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

app = typer.Typer(
    help="Roll a change across thousands of tenants, safely.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

command: Callable[..., None]
for command in (plans.run, plans.validate, diff.diff, plans.submit, plans.wait, plans.schema):
    app.command(rich_help_panel="Run plans")(command)
app.add_typer(schedule.app, name="schedule", rich_help_panel="Run plans")
for command in control.COMMANDS:
    app.command(rich_help_panel="Control")(command)
app.command("revoke", help="The same as cancel.", rich_help_panel="Control")(control.cancel)
app.add_typer(dlq.app, name="dlq", rich_help_panel="Control")
for command in (look.plans, look.status, look.tasks, look.tenant, look.events, look.doctor):
    app.command(rich_help_panel="Look")(command)
for command in (history.replay, history.export, history.archive, history.restore):
    app.command(rich_help_panel="History")(command)
app.add_typer(subscription.app, name="subscription", rich_help_panel="History")
app.add_typer(admin.tokens, name="token", rich_help_panel="Access")
app.command(rich_help_panel="Access")(admin.audit)
for command in (processes.up, processes.serve):
    app.command(rich_help_panel="Processes")(command)
for command in (processes.worker, processes.beat, processes.flower):
    # Their options, --help too, are Celery's and Flower's own.
    passed_on = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(rich_help_panel="Processes", context_settings=passed_on, add_help_option=False)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("rollout-executor"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    logging.basicConfig(handlers=[LogToConsole()])


def main() -> None:
    try:
        # An argument that is not valid text could be neither looked up nor stored.
        "".join(sys.argv[1:]).encode()
    except UnicodeEncodeError:
        complain("An argument is not valid UTF-8.")
        sys.exit(Exit.BAD_INPUT)
    try:
        _run()
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        # Python flushes standard output as it exits, and would report the same error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        complain(f"{error.filename or 'The output'} cannot be written: {error.strerror}.")
        sys.exit(Exit.FAILED)


def _run() -> None:
    try:
        app(prog_name="executor")
    except ExecutorError as error:
        complain(str(error))
        sys.exit(exit_for_error(error))
    finally:
        with suppress(BrokenPipeError):
            print(end="", flush=True)
