"""`executor schedule`: the commands for schedules.

`manage.py` has those that change schedules, and `show.py` those that only read. `view.py` prints their
results.
"""

from collections.abc import Callable

import typer

from executor.cli.schedule import manage, show

app = typer.Typer(help="Manage schedules, which run plans and Celery tasks by cron.", no_args_is_help=True)

command: Callable[..., None]
for command in (manage.add, manage.update, manage.trigger):
    app.command(rich_help_panel="Change")(command)
for name, help in manage.ACTIONS.items():
    app.command(name, help=help, rich_help_panel="Change")(manage.act)
for command in (show.list_, show.show, show.history, show.stats, show.next_):
    app.command(command.__name__.rstrip("_"), rich_help_panel="Inspect")(command)
