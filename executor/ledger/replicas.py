"""Waits for Redis's replicas, so that a failover cannot take back a write that someone relies on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from executor.domain.errors import Unreachable
from executor.ledger.claims import Commit, Receipt
from executor.ledger.connection import Connection
from executor.ledger.queue_state import QueueState
from executor.ledger.tasks import Tasks
from executor.net.sentinel.replicas import Unconfirmed, replicated

log = logging.getLogger(__name__)


@contextmanager
def confirmed(connection: Connection, *, quiet: bool = False) -> Iterator[None]:
    """On Sentinel, waits until the replicas have what the block writes. Raises Unreachable if they do not."""
    with connection.redis() as client:
        try:
            with replicated(client, connection.key("replicated")) as primary:
                yield
        except Unconfirmed as error:
            raise Unreachable(
                f"{error} Check whether the change was stored. A submit can be repeated with its key."
            ) from error
    if primary and not primary.replicas and not quiet:
        log.warning("Redis has no replica now, so only its primary has this change.")


class ReplicatedTasks(Tasks):
    """Makes each step wait until the replicas have its tenant's lock, its journal and the steps before it."""

    def commit(self, commit: Commit, token: str) -> Receipt:
        if commit.queue_state is not QueueState.LEASED:
            return super().commit(commit, token)
        with confirmed(self.connection, quiet=True):
            return super().commit(commit, token)
