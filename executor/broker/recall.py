"""Calls back a user's Celery task: removes it from its queue, or asks the workers which of them has it.

Celery's `inspect` blocks for a second at each question, and a beat cannot wait that long. So the workers
reply to a Redis list, and the next call of `recall` reads that list, in whichever process it runs.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from executor.broker import lists
from executor.broker.calls import Recall, TaskOutcome
from executor.broker.wire import command, lists_of, parse_envelope
from executor.domain.events import Millis
from executor.ledger.connection import Connection

_ASK_AGAIN_MILLIS = 5000
# How long to wait for every reply. A worker with the solo pool replies only between two tasks.
_SILENCE_MILLIS = 600_000
_KEPT_SECONDS = 3600


@dataclass(frozen=True)
class _Question:
    """The open question to the workers about one task. It is stored in Redis."""

    first_asked_at: Millis = 0
    asked_at: Millis = 0
    # How many workers received the question.
    hearers: int = 0
    # The worker that last said that it had the task.
    holder: str | None = None


def recall(
    connection: Connection, celery_id: str, queue: str, outcome: Callable[[], TaskOutcome | None]
) -> Recall:
    now = connection.now()
    with connection.redis() as client:
        workers = _Workers(client, connection, celery_id)
        # The order of these three reads matters. If a worker has replied that it no longer has the task, the
        # later reads find the task's result or its queued message.
        question, replies = workers.read()
        if (ended := outcome()) and not ended.revoked:
            return Recall.FINISHED
        if (headers := lists.remove(client, lists_of(queue), celery_id)) is not None:
            return Recall.STOPPED if lists.has_run(headers) or question.holder else Recall.NEVER_STARTED

        if holder := next((name for name, state in replies.items() if state), None):
            # A prefetched task is revoked but counts as run, because Celery does not say whether it had
            # started. On the threads pool it may start anyway, and is then waited for.
            if replies[holder] != "active":
                workers.revoke(holder)
            workers.ask(_Question(now, holder=holder), now)
            return Recall.RUNNING
        # Only the holder's own reply shows that a revoked task has stopped. With no result at all, a task
        # that has left its worker may be waiting for its own retry.
        if ended and question.holder in replies:
            return Recall.STOPPED
        if not question.asked_at:
            question = workers.ask(_Question(now), now)
        if len(replies) >= question.hearers or now - question.first_asked_at >= _SILENCE_MILLIS:
            workers.ask(_Question(now, holder=question.holder), now)
            return Recall.STOPPED if ended and not question.holder else Recall.UNSEEN
        if now - question.asked_at >= _ASK_AGAIN_MILLIS:
            workers.ask(question, now)
        return Recall.RUNNING if question.holder else Recall.UNANSWERED


class _Workers:
    """Talks to all the workers on the broker about one task."""

    def __init__(self, client: Any, connection: Connection, celery_id: str) -> None:
        self._client, self._database, self._id = client, connection.database, celery_id
        self._question = connection.key("recall", celery_id)
        # The name has the form of Celery's own reply lists, so the user's workers are allowed to write to it.
        self._replies = f"{celery_id}.reply.celery.pidbox"

    def read(self) -> tuple[_Question, dict[str, str | None]]:
        """Returns the question and the replies: the task's state by worker, or None where it is absent."""
        with self._client.pipeline() as pipe:
            question, envelopes = pipe.get(self._question).lrange(self._replies, 0, -1).execute()
        replies: dict[str, str | None] = {}
        for envelope in reversed(envelopes):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for name, tasks in parse_envelope(envelope)[1].items():
                    # Two workers may share a name, and the one that lacks the task must not speak for both.
                    replies[name] = tasks[self._id][0] if self._id in tasks else replies.get(name)
        return _Question(**json.loads(question or "{}")), replies

    def ask(self, question: _Question, now: Millis) -> _Question:
        with self._client.pipeline() as pipe:
            if not question.asked_at:
                pipe.delete(self._replies)
            # An empty entry creates the list, so that it can be given an expiry before the replies come.
            pipe.rpush(self._replies, "").expire(self._replies, _KEPT_SECONDS).execute()
        reply_to = {"exchange": "", "routing_key": self._replies}
        # `ticket` is kombu's name for the id that a worker repeats in its reply.
        query = command("query_task", {"ids": [self._id]}, self._database, reply_to=reply_to, ticket=self._id)
        question = replace(question, asked_at=now, hearers=self._client.publish(*query))
        self._client.set(self._question, json.dumps(asdict(question)), ex=_KEPT_SECONDS)
        return question

    def revoke(self, holder: str) -> None:
        """Revokes the task on this worker only. Another would mark it REVOKED even if it had started."""
        self._client.publish(*command("revoke", {"task_id": self._id}, self._database, destination=[holder]))
