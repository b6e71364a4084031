"""Checks the users' Celery apps from this machine. It sends them no task."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from celery.app.defaults import DEFAULTS

from executor.broker.apps.app import CeleryApp
from executor.broker.apps.errors import AppError
from executor.doctor.checks import Finding, Level
from executor.domain.text import first_few
from executor.domain.values import nearest
from executor.settings import Settings
from executor.settings.celery_apps import CeleryAppSettings


def check_celery_apps(settings: Settings) -> list[Finding]:
    """Checks every app. The checks run in parallel, as each may wait for a time-out."""
    with ThreadPoolExecutor(16) as threads:
        return list(
            threads.map(partial(_check_app, settings.namespace), settings.celery, settings.celery.values())
        )


def _check_app(namespace: str, name: str, settings: CeleryAppSettings) -> Finding:
    try:
        app = CeleryApp(name, settings)
        verdicts = [_judge_broker(app, namespace), _judge_backend(app, settings)]
    except AppError as error:
        verdicts = [(Level.FAULT, str(error))]
    verdicts += [
        (Level.WARNING, f"Celery has no setting `{key}`, {nearest(key, DEFAULTS)}")
        for key in settings.config
        if key not in DEFAULTS
    ]
    worst = max((level for level, _ in verdicts), key=list(Level).index)
    return Finding(check=f"app {name}", status=worst, message="; ".join(text for _, text in verdicts))


def _judge_broker(app: CeleryApp, namespace: str) -> tuple[Level, str]:
    try:
        with app.session() as session:
            # Executor's own workers answer too, if the app shares their broker.
            queues = [queue for queue in session.consumed_queues() if not queue.startswith(f"{namespace}.")]
    except AppError as error:
        return Level.FAULT, str(error)
    if not queues:
        return Level.WARNING, f"none of its workers answers on {app.address}"
    return Level.OK, f"workers on {app.address} take {first_few(queues)}"


def _judge_backend(app: CeleryApp, settings: CeleryAppSettings) -> tuple[Level, str]:
    if settings.lacks_results:
        return Level.OK, f"it {settings.lacks_results}, so its tasks need `wait: false`"
    try:
        if not app.has_result_store():
            return Level.WARNING, f"{settings.backend_address} has no table of results yet"
    except AppError as error:
        return Level.FAULT, str(error)
    return Level.OK, f"results are in {settings.backend_address}"
