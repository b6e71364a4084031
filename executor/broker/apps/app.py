"""A user's own Celery app: sends its tasks, follows them, and calls them back."""

from contextlib import AbstractContextManager
from typing import Any

from celery import Celery
from celery.app.amqp import AMQP

from executor.broker.apps.errors import CALL_SECONDS, AppError, as_app_errors
from executor.broker.apps.queues import Whereabouts
from executor.broker.apps.results import AppResults
from executor.broker.apps.session import Connection, Session, open_session
from executor.broker.calls import Recall, Sent, TaskOutcome
from executor.domain.events import Millis
from executor.settings.celery_apps import CeleryAppSettings

# How long a silent worker is still taken to run its task. One that is shutting down answers nothing.
_SILENCE_MILLIS = 600_000
_TIME_OUTS = ("broker_connection_timeout", "redis_socket_timeout", "redis_socket_connect_timeout")
# Executor reads a message's id from its headers, and must know that an error is that of the task's own
# publish.
_FIXED = {"task_protocol": 2, "task_send_sent_event": False}


class _Amqp(AMQP):  # type: ignore[misc]
    Connection = Connection


class CeleryApp:
    """Threads may share one. Building it opens no connection. Its methods raise AppError."""

    def __init__(self, name: str, settings: CeleryAppSettings) -> None:
        self.name, self.address, self._settings = name, settings.broker_address, settings
        with self._config_errors():
            self._celery = _celery_for(name, settings)
        with self._backend_errors(transient=False):
            self._results = None if settings.lacks_results else AppResults(self._celery, settings)

    def queue_for(self, task: str, args: list[Any], kwargs: dict[str, Any], queue: str | None) -> str:
        """Returns the name of the queue to which the app's routes send the task."""
        with self._config_errors():
            route = self._celery.amqp.router.route({"queue": queue} if queue else {}, task, args, kwargs)
            return str(route["queue"].name if "queue" in route else route.get("routing_key"))

    def session(self) -> AbstractContextManager[Session]:
        return open_session(self._celery, self._settings)

    def outcome(self, celery_id: str) -> TaskOutcome | None:
        """Returns how the task ended, or None if it has not, or if the app keeps no results."""
        with self._backend_errors():
            return self._results.outcome(celery_id) if self._results else None

    def has_result_store(self) -> bool:
        with self._backend_errors():
            return bool(self._results and self._results.exists())

    def find(self, sent: Sent, now: Millis, *, thorough: bool = False) -> Whereabouts:
        with self.session() as session:
            return session.find(sent, now, thorough=thorough)

    def is_lost(self, sent: Sent, now: Millis) -> bool:
        """Looks for a message whose publish was not confirmed, and confirms it if it has arrived.

        One that is nowhere to be seen is revoked, because it may yet be behind others in a RabbitMQ queue,
        or with a sender that is only frozen. While its queue has no consumer, nothing can be told.
        """
        # A result proves that it has arrived, even if the broker is down by now.
        if self._outcome_if_readable(sent.id):
            sent.confirmed = True
            return False
        with self.session() as session:
            # The looks follow the message's own way, so that it cannot slip between two of them.
            found = session.find(sent, now, thorough=True)
            if found in (Whereabouts.UNSERVED, Whereabouts.EXPIRED):
                return False
            if found is Whereabouts.QUEUED or any(session.ask(sent.id).values()) or self.outcome(sent.id):
                sent.confirmed = True
            else:
                session.revoke(sent.id)
        return not sent.confirmed

    def recall(self, sent: Sent, now: Millis) -> Recall:
        """Keeps the task from starting, if it has not started. This may take a second.

        Call it again, with the same `sent`, until the answer is clear.
        """
        if (ended := self._outcome_if_readable(sent.id)) and not ended.revoked:
            return Recall.FINISHED
        try:
            with self.session() as session:
                return session.remove(sent) or self._recall_from_workers(session, sent, now)
        except AppError:
            return _while_silent(sent, now)

    def _recall_from_workers(self, session: Session, sent: Sent, now: Millis) -> Recall:
        found = session.find(sent, now)
        if found is Whereabouts.EXPIRED:
            return Recall.STOPPED
        if found is Whereabouts.UNSERVED and sent.unserved_at:
            return Recall.UNSEEN
        if sent.revoked_on is None and not self._outcome_if_readable(sent.id):
            session.revoke(sent.id)
            sent.revoked_on = []
        # The result is read second. If a worker no longer has the task, its result is stored by then.
        answers, ended = session.ask(sent.id), self._outcome_if_readable(sent.id)
        if ended and not ended.revoked:
            return Recall.FINISHED
        # A worker that has started since has missed the revoke.
        if not ended and answers.keys() - (sent.revoked_on or ()):
            session.revoke(sent.id)
            sent.revoked_on = list(answers)
        if holder := next((name for name, has_it in answers.items() if has_it), None):
            sent.holder, sent.held_at = holder, now
            return Recall.RUNNING
        if sent.holder and sent.holder not in answers:
            return _while_silent(sent, now)
        # After a person's revoke, every worker says REVOKED, though a silent one may be running the task.
        if ended and (ended.discarded or sent.revoked_on is not None):
            return Recall.STOPPED
        return Recall.UNSEEN

    def _outcome_if_readable(self, celery_id: str) -> TaskOutcome | None:
        """Without the backend, a queued message can still be taken back, and the workers still be asked."""
        try:
            return self.outcome(celery_id)
        except AppError:
            return None

    def _config_errors(self) -> AbstractContextManager[None]:
        return as_app_errors(f"the config of the app {self.name}", self._settings, transient=False)

    def _backend_errors(self, *, transient: bool = True) -> AbstractContextManager[None]:
        subject = f"the result backend {self._settings.backend_address}"
        return as_app_errors(subject, self._settings, transient=transient)


def _while_silent(sent: Sent, now: Millis) -> Recall:
    return Recall.RUNNING if sent.holder and now - sent.held_at < _SILENCE_MILLIS else Recall.UNSEEN


def _celery_for(name: str, settings: CeleryAppSettings) -> Celery:
    """Returns an app that is not the current one, and that no CELERY_* variable affects."""
    config = {**dict.fromkeys(_TIME_OUTS, CALL_SECONDS), **settings.config, **_FIXED}
    results = config.get("result_backend_transport_options", {})
    sentinels = {"socket_timeout": CALL_SECONDS, **results.get("sentinel_kwargs", {})}
    config["result_backend_transport_options"] = {**results, "sentinel_kwargs": sentinels}
    # An app that has a `config_source` does not read the module that CELERY_CONFIG_MODULE names.
    celery = Celery(name, config_source=config, loader="app", amqp=_Amqp, set_as_current=False, fixups=[])
    # With its real backend, the app would subscribe to the result of each task that it sends.
    celery.backend_cls = "disabled"
    # Celery builds these at their first use, which is not safe on several threads at once.
    _ = celery.amqp.router, celery.amqp.send_task_message
    return celery
