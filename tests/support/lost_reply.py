"""With this, a worker loses the answer to the commit that sends a second stage, once that has run."""

import json

import redis

from executor.ledger import scripts
from tests.support.waiting import until
from workers.system import app

_call, _lost = scripts._call, []


def _losing(connection, name, arguments):
    answer = _call(connection, name, arguments)
    if (
        name == "ledger/task/commit"
        and (given := json.loads(arguments[2]))["queue_state"] == "sent"
        and not _lost
    ):
        _lost.append(given)
        until(lambda: app.backend.get_state(f"{given['id']}-1-1") == "SUCCESS")
        raise redis.ConnectionError("The answer was lost.")
    return answer


scripts._call = _losing
