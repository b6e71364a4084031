"""Tasks' undo journals. Each is a list, with a hash that indexes it and stores its large entries."""

import hashlib
import json
from collections.abc import Sequence
from secrets import token_hex
from typing import Any

from executor.domain import limits
from executor.domain.outcomes import StepError
from executor.ledger.claims import JOURNAL, JournalEntry, JournalTopic
from executor.ledger.connection import Connection, chunks

# A script copies and hashes each string that it meets, so a larger entry is kept out of scripts. The list
# then has the name of the hash's field that holds it.
_INLINE_LENGTH = 16 * limits.KIB
_LARGE = "large:"
# This field of the index has the position of the first entry that is indexed.
_INDEXED_FROM = "from"
_PAGE = 16


class Journals:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def prepare(self, task_id: str, entry: JournalEntry, nonce: str) -> dict[str, Any]:
        """Returns the entry as the Lua function `append_to_journal` takes it.

        A large entry is stored now, and counts only once a commit appends its name. That name is the commit's
        `nonce`, so a commit that is sent again leaves no second copy.
        """
        if len(text := JOURNAL.encode(entry).encode()) > limits.JOURNAL_ENTRY_BYTES:
            most = limits.JOURNAL_ENTRY_BYTES // limits.MIB
            raise StepError(f"its journal entry is larger than the limit of {most} MiB", code="TOO_LARGE")
        return self._prepared(task_id, text, entry, nonce)

    def prepare_archived(self, task_id: str, text: str) -> dict[str, Any]:
        """Does as `prepare` does, for an archived entry, whose text must stay as it was stored."""
        return self._prepared(task_id, text.encode(), JOURNAL.decode(text), token_hex(8))

    def about(self, task_id: str, topic: JournalTopic) -> list[JournalEntry]:
        """Returns the entries on one topic, the oldest first."""
        with self._connection.redis() as client:
            first, listed = client.hmget(self._index_key(task_id), _INDEXED_FROM, _index_field(topic))
            # An earlier release wrote entries without an index, and any of them may be on the topic.
            found = [] if first == "0" else self._range(client, task_id, 0, first and int(first))
            for positions in chunks(sorted(set(map(int, (listed or "").split()))), _PAGE):
                with client.pipeline(transaction=False) as pipe:
                    for position in positions:
                        if position >= int(first):
                            pipe.lindex(self._list_key(task_id), position)
                    found += filter(None, pipe.execute())
            entries = map(JOURNAL.decode, self._with_large_entries(client, task_id, found))
        # The index still has the topics of an entry that has been replaced.
        return [entry for entry in entries if topic in entry.topics]

    def whole(self, task_ids: Sequence[str]) -> dict[str, list[str]]:
        """Returns each Task's entries, still encoded."""
        journals = {}
        with self._connection.redis() as client:
            with client.pipeline(transaction=False) as pipe:
                for task_id in task_ids:
                    pipe.lrange(self._list_key(task_id), 0, _PAGE - 1)
                first_pages = pipe.execute()
            for task_id, page in zip(task_ids, first_pages, strict=True):
                rest = self._range(client, task_id, _PAGE, None) if len(page) == _PAGE else []
                journals[task_id] = self._with_large_entries(client, task_id, page + rest)
        return journals

    def _prepared(self, task_id: str, text: bytes, entry: JournalEntry, name: str) -> dict[str, Any]:
        topics = [_index_field(topic) for topic in entry.topics]
        if len(text) <= _INLINE_LENGTH:
            return {"item": text, "topics": topics}
        with self._connection.redis() as client:
            client.hset(self._index_key(task_id), field := _LARGE + name, text)
        return {"item": field, "topics": topics, "large": True}

    def _range(self, client: Any, task_id: str, start: int, stop: int | None) -> list[str]:
        found: list[str] = []
        while page := client.lrange(self._list_key(task_id), start, start + _PAGE - 1):
            found += page
            start += _PAGE
            if len(page) < _PAGE or (stop is not None and start >= stop):
                break
        return found[:stop]

    def _with_large_entries(self, client: Any, task_id: str, items: list[str]) -> list[str]:
        """Replaces the name of each large entry with its text.

        If the text has gone, the name stays and fails to decode. An undo must not skip the entry silently.
        """
        index = self._index_key(task_id)
        return [(client.hget(index, item) or item) if item.startswith(_LARGE) else item for item in items]

    def _list_key(self, task_id: str) -> str:
        return self._connection.key("journal", task_id)

    def _index_key(self, task_id: str) -> str:
        return self._connection.key("journal", task_id, "index")


def _index_field(topic: JournalTopic) -> str:
    return hashlib.sha256(json.dumps(topic).encode()).hexdigest()[:16]
