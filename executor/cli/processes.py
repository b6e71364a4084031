"""Commands that run workers, beat, Flower and the HTTP server."""

import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from secrets import token_urlsafe
from typing import Annotated, NoReturn

import typer

from executor.cli.output import stderr
from executor.client.system import LazySystem
from executor.domain.errors import BadInput, ExecutorError, Unreachable
from executor.local.processes import (
    Child,
    celery_command,
    child_environment,
    listen,
    local_worker_arguments,
    without_service_link,
)
from executor.local.store import SERVE_MODULES, require_extra
from executor.settings import MEMORY_URL, Settings
from executor.telemetry.logs import Formatter

log = logging.getLogger(__name__)
_LOOPBACK = "127.0.0.1"
_FLOWER_PORT = 5555
_HTTP_PORT = 8000
_WORKER_HELP = """Run a worker. It uses every core, and runs up to 256 stages at once.
--concurrency changes that number.

Celery's help follows. Its defaults for --pool and --concurrency apply only if
you choose one of its pools, by --pool or by an option that only prefork has,
such as --autoscale or --max-tasks-per-child.
"""


def worker(context: typer.Context) -> None:
    """Run a worker, which runs the stages of plans. Takes the options of `celery worker`."""
    if "--help" in context.args:
        print(_WORKER_HELP, flush=True)
    _exec_celery(["worker", *context.args])


def beat(context: typer.Context) -> None:
    """Run a beat, which fires schedules. Several can run at once. Takes the options of `celery beat`."""
    _exec_celery(["beat", *context.args])


def flower(context: typer.Context) -> None:
    """Run Flower, Celery's monitor, on 127.0.0.1 with a password. Takes Flower's options."""
    require_extra("flower", "flower")
    _exec_celery(["flower", *context.args])


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = _LOOPBACK,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")] = _HTTP_PORT,
) -> None:
    """Serve the HTTP API, the dashboard, /metrics and /healthz.

    The API and the dashboard need a token from `executor token create`. /metrics and /healthz need none.
    """
    from executor.templates.secrets import Secrets

    require_extra("serve", *SERVE_MODULES)
    from executor.api.server import Server

    settings, handler = Settings.load(), logging.StreamHandler()
    handler.setFormatter(
        Formatter(
            settings.log_format,
            Secrets(os.environ).redact,
            logging.Formatter("[%(asctime)s: %(levelname)s] %(message)s"),
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=True)
    with listen(host, port) as listener, closing(LazySystem(settings)) as lazy, suppress(KeyboardInterrupt):
        server = Server(lazy, listener, settings.flower_url)
        with suppress(Unreachable):  # The server starts anyway, and answers 503 until Redis is up.
            if not lazy.get().tokens.all():
                log.warning("No token exists yet. Next: executor token create NAME --role admin")
        log.info("Serving the dashboard at %s, and the API under /api/v1.", server.url)
        server.run()


def up(
    concurrency: Annotated[
        int | None, typer.Option(min=1, help="How many stages the worker runs at once. The default is 256.")
    ] = None,
    flower_port: Annotated[int, typer.Option(min=1, max=65535, help="The port for Flower.")] = _FLOWER_PORT,
    port: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=65535,
            help="The port for the dashboard and the API. "
            f"The default is {_HTTP_PORT}, or any free port if that is in use.",
        ),
    ] = None,
) -> None:
    """Run a worker, beat, Flower, the HTTP API and the dashboard, for a trial.

    Everything listens on 127.0.0.1 only. The command prints a link that signs you in to the dashboard as an
    admin. Ctrl-C stops it, once the running stages have ended.
    """
    settings = Settings.load()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(LazySystem(settings)) as lazy, ExitStack() as running:
        system = lazy.get(may_fall_back=True)
        # Fail now if Redis is down or a setting is wrong, and not later in a child process.
        system.connection.now()
        system.stage_runner()
        system.webhook_senders()
        listener = running.enter_context(_listen_on_loopback(port))
        stderr.print(f"Redis: {system.connection.address} ({system.store.kind})")
        environment = child_environment(settings, system.store)
        size = [f"--concurrency={concurrency}"] if concurrency else []
        children = {"The worker": Child(["--quiet", *local_worker_arguments(), *size], environment)}
        running.callback(children["The worker"].stop)
        children["Beat"] = Child(["--quiet", "beat"], environment)
        running.callback(children["Beat"].stop)
        # Wait for the worker, because Flower asks for the workers' details as it starts.
        _supervise(children, until=system.backlog.workers)
        if has_flower := _has_extra("Flower", "flower", "flower"):
            arguments = [f"--port={flower_port}", "--logging=warning"]
            environment = _flower_environment(arguments, environment)
            children["Flower"] = Child(["--quiet", "flower", *arguments], environment)
            running.callback(children["Flower"].stop)
        if _has_extra("the dashboard", "serve", *SERVE_MODULES):
            from executor.api.server import Server

            server = Server(lazy, listener, f"http://{_LOOPBACK}:{flower_port}" if has_flower else None)
            running.enter_context(server.in_background())
            stderr.print(f"Dashboard: {server.sign_in_link()}")
        else:
            listener.close()
        stderr.print("Ctrl-C stops. Next, in another terminal: executor submit FILE --wait")
        _supervise(children, until=lambda: False)


def _listen_on_loopback(port: int | None) -> socket.socket:
    if port is None:
        with suppress(BadInput):
            return listen(_LOOPBACK, _HTTP_PORT)
    return listen(_LOOPBACK, port or 0)


def _has_extra(what: str, extra: str, *modules: str) -> bool:
    try:
        require_extra(extra, *modules)
    except BadInput as error:
        stderr.print(f"Continuing without {what}. {error}")
        return False
    return True


def _supervise(children: dict[str, Child], until: Callable[[], object]) -> None:
    try:
        while not until():
            for name, child in children.items():
                if not child.running:
                    raise ExecutorError(f"{name} has exited.")
            time.sleep(0.2)
    except KeyboardInterrupt:
        stderr.print("Stopping, once the running stages have ended.")
        raise typer.Exit from None


def _exec_celery(arguments: list[str]) -> NoReturn:
    """Replaces this process with `celery`, after checking the settings."""
    settings = Settings.load()
    if settings.redis_url == MEMORY_URL:
        raise BadInput("memory:// cannot be shared with another process. Use `run`, or a real Redis.")
    if "--help" not in arguments:
        # Report a wrong setting now, in one line. Celery would keep trying a wrong address for ever.
        with closing(LazySystem(settings)) as lazy:
            lazy.get().connection.now()
            if arguments[0] != "flower":
                lazy.get().stage_runner()
            if arguments[0] == "worker":
                lazy.get().webhook_senders()
    environment = child_environment(settings)
    if arguments[0] == "flower":
        environment = _flower_environment(arguments[1:], environment)
    os.execve(sys.executable, celery_command(*arguments), environment)


def _flower_environment(arguments: list[str], inherited: dict[str, str]) -> dict[str, str]:
    """Returns Flower's environment, with defaults for whatever its options and variables do not set.

    The defaults are variables, not options, so that `ps` does not show the password.
    """
    environment = without_service_link(inherited)
    given = {
        name.removeprefix("FLOWER_").lower(): value
        for name, value in environment.items()
        if name.startswith("FLOWER_")
    }
    given |= {
        name.lstrip("-").replace("-", "_"): value
        for name, _, value in (argument.partition("=") for argument in arguments)
    }
    defaults = {
        "address": _LOOPBACK,
        # The uuid is the link of its row. It comes first, because long results push later columns aside.
        "tasks_columns": "uuid,state,name,args,result,exception,received,runtime,worker",
    }
    login = ""
    if not given.keys() & {"basic_auth", "auth", "help"}:
        password = token_urlsafe(12)
        defaults["basic_auth"], login = f"executor:{password}", f" (user executor, password {password})"
    address = given.get("address", defaults["address"])
    stderr.print(f"Flower: http://{address}:{given.get('port', _FLOWER_PORT)}{login}")
    added = {f"FLOWER_{name.upper()}": value for name, value in defaults.items() if name not in given}
    return environment | added
