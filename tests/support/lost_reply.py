"""With this, a worker loses the answer to the commit that sends a second stage, once that has run."""

from executor.domain.errors import Unreachable
from executor.ledger.tasks import Tasks
from tests.support.waiting import until
from workers.system import app

_commit, _lost = Tasks.commit, []


def _losing(tasks, commit, token):
    receipt = _commit(tasks, commit, token)
    if commit.queue_state == "sent" and not _lost:
        _lost.append(commit)
        until(lambda: app.backend.get_state(f"{commit.task.id}-1-1") == "SUCCESS")
        raise Unreachable("The answer was lost.")
    return receipt


Tasks.commit = _losing
