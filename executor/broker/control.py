"""Keeps apart the remote control of Executor's workers and of the other Celery apps on the broker.

They share Celery's channel, so that one Flower sees them all and any service can revoke a task. But a command
that changes workers, such as `shutdown`, reaches only those that it names, or else those of its sender's app.
"""

from typing import Any

from celery.app import control
from celery.worker.control import Panel
from kombu import pidbox

# Beside the questions, these are for every worker. They concern a task by its id, or feed a monitor.
_SHARED = {"revoke", "terminate", "revoke_by_stamped_headers", "enable_events", "heartbeat"}


def _is_shared(command: str) -> bool:
    return command in _SHARED or (command in Panel.meta and Panel.meta[command].type == "inspect")


def _all_workers(app: Any) -> list[str]:
    """A destination that every worker of this namespace answers to, and no other worker has as its name."""
    return [f"{app.ledger_namespace}:workers"]


class _Node(pidbox.Node):  # type: ignore[misc]
    def handle_message(self, body: dict[str, Any], message: Any = None) -> Any:
        destination = body.get("destination")
        if not destination and not _is_shared(body["method"]):
            return None
        if destination == _all_workers(self.state.app):
            body = {**body, "destination": None}
        return super().handle_message(body, message)


class _Mailbox(pidbox.Mailbox):  # type: ignore[misc]
    node_cls = _Node


class Control(control.Control):  # type: ignore[misc]
    Mailbox = _Mailbox

    def broadcast(
        self, command: str, arguments: Any = None, destination: Any = None, *args: Any, **options: Any
    ) -> Any:
        if not destination and not _is_shared(command):
            # With no limit, kombu would wait for one reply for each destination.
            destination, options["limit"] = _all_workers(self.app), options.get("limit") or 0
        return super().broadcast(command, arguments, destination, *args, **options)
