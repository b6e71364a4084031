"""Keeps the remote control of Executor's workers apart from that of other Celery apps on the broker.

All apps share Celery's control channel, so that one Flower sees them all and any service can revoke a task.
But a command that changes workers, such as `shutdown`, reaches only the workers that it names. If it names
none, it reaches only those of its sender's app.
"""

from typing import Any

from celery.app import control
from celery.worker.control import Panel
from kombu import pidbox

# These commands reach every worker, as the `inspect` commands do. They name a task, or serve a monitor.
_SHARED = {"revoke", "terminate", "revoke_by_stamped_headers", "enable_events", "heartbeat"}


def _is_shared(command: str) -> bool:
    return command in _SHARED or (command in Panel.meta and Panel.meta[command].type == "inspect")


def _all_workers(app: Any) -> list[str]:
    """Returns a destination that all workers of this namespace answer to, and no other worker does."""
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
            # If the limit were None, kombu would stop at one reply, as there is one destination.
            destination, options["limit"] = _all_workers(self.app), options.get("limit") or 0
        return super().broadcast(command, arguments, destination, *args, **options)
