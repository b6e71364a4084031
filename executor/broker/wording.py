"""The words for a user's Celery task that waits, or that no worker has taken."""

from executor.domain.values import format_duration

OTHER_BROKER = "If its workers use another broker, name their Celery app with `app`."
OTHER_BACKEND = "another backend needs `app`"


def awaiting_worker(task: str, queue: str, broker: str) -> str:
    # The task comes last, because a long reason is cut short.
    return f"a worker on the queue {queue} of {broker} to take {task}"


def never_taken(task: str, queue: str, broker: str, seconds: float, *, has_app: bool) -> str:
    message = (
        f"No worker took {task} from the queue {queue} within {format_duration(seconds)}. "
        f"Is one running on {broker}?"
    )
    return message if has_app else f"{message} {OTHER_BROKER}"
