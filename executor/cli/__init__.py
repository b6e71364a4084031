"""The `executor` command."""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from executor.cli import admin, control, diff, dlq, history, plans, processes, schedule, status, subscription
from executor.cli.errors import report_error
from executor.cli.exits import Exit
from executor.cli.help import correct_help
from executor.cli.output import LogToConsole, has_document
from executor.domain.errors import BadInput

app = typer.Typer(
    help="Roll a change across thousands of tenants, safely.",
    no_args_is_help=True,
    add_completion=False,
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
for command in (status.plans, status.status, status.tasks, status.tenant, status.events, status.doctor):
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
    pass_through = {"allow_extra_args": True, "ignore_unknown_options": True}
    app.command(rich_help_panel="Processes", context_settings=pass_through, add_help_option=False)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("rollout-executor"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    logging.basicConfig(handlers=[LogToConsole()])


def main() -> NoReturn:
    has_document.set(False)
    try:
        # The entry point holds Ctrl-C back while this module loads.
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
    root = typer.main.get_command(app)
    correct_help(root)
    try:
        code: int = root.main(prog_name="executor", standalone_mode=False) or Exit.DONE
    finally:
        with suppress(BrokenPipeError):
            print(end="", flush=True)
    if code == Exit.INTERRUPTED:  # Typer has turned Ctrl-C into this.
        raise KeyboardInterrupt
    return code
