"""Stores and reads what a Task's steps have printed. lua/lib/logs.lua describes how a log is kept."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import NamedTuple

from executor.domain import limits
from executor.domain.errors import NotFound
from executor.domain.events import Millis
from executor.domain.task import plan_id_of
from executor.ledger.connection import Connection
from executor.ledger.fleet import memory_of

# A log is stored, and left out, in pieces of up to this size.
PIECE_BYTES = 2 * limits.KIB
# The first pieces of a log are its head, which stays when its middle is left out.
HEAD_PIECES = 8
# The share of Redis's `maxmemory` that one plan's logs may take.
_SHARE_OF_MEMORY = 0.05


@dataclass(frozen=True)
class Origin:
    """The try of a step that has printed some text."""

    # The stage, the preflight or the part of an undo, and when this run of it began.
    stage: str
    started_at: Millis
    # The step's number in the stage, from 1, and its type.
    step: int
    type: str
    attempt: int
    # How many workers in a row had been lost in the stage.
    lost_workers: int


@dataclass(frozen=True)
class Piece:
    # How many bytes were printed before it, including those that are left out.
    start: int
    origin: Origin
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text.encode())

    @property
    def for_script(self) -> tuple[int, str, str]:
        return self.start, json.dumps(astuple(self.origin), separators=(",", ":")), self.text


class Log(NamedTuple):
    pieces: list[Piece]
    # How many bytes were printed in all.
    end: int


class Logs:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key

    def append(self, task_id: str, pieces: Sequence[Piece], nonce: str) -> None:
        """Adds the pieces, whose `start` counts from the log's present end.

        Nothing is written if the plan has been archived or deleted, or if `nonce` is the last one again.
        """
        self._connection.run(
            "ledger/task/append_log",
            id=task_id,
            plan=plan_id_of(task_id),
            nonce=nonce,
            pieces=[piece.for_script for piece in pieces],
            limits={
                "piece": PIECE_BYTES,
                "head_pieces": HEAD_PIECES,
                "task": limits.LOG_BYTES,
                "ending": limits.LOG_ENDING_BYTES,
                "plan": self._plan_bytes,
            },
        )

    def read(self, task_id: str, after: int = 0) -> Log:
        """Returns what is kept of the log after its first `after` bytes."""
        with self._connection.redis() as client, client.pipeline() as pipe:
            pipe.hmget(self._key("task", task_id), "place", "log_end")
            pipe.zrangebyscore(self._key("log", task_id), f"({after}", "+inf")
            (queue_state, end), members = pipe.execute()
        if not queue_state:
            raise NotFound(f"There is no Task {task_id!r}.")
        pieces = [_from_byte(_parse(member), after) for member in members]
        return Log(pieces, max(int(end or 0), pieces[-1].end if pieces else after))

    def whole(self, task_ids: Sequence[str]) -> dict[str, list[Piece]]:
        found = self._connection.pipeline([("ZRANGE", self._key("log", id), "0", "-1") for id in task_ids])
        return {id: list(map(_parse, members)) for id, members in zip(task_ids, found, strict=True)}

    @cached_property
    def _plan_bytes(self) -> int:
        """Logs must not fill a small Redis, because a full one stops every plan."""
        if memory := memory_of(self._connection):
            return min(limits.PLAN_LOG_BYTES, int(memory.limit * _SHARE_OF_MEMORY))
        return limits.PLAN_LOG_BYTES


def split(text: str) -> Iterator[str]:
    """Yields the text in parts that each fit a piece, and that end with a line where they can."""
    data, start = text.encode(), 0
    while len(data) - start > PIECE_BYTES:
        window = data[start : start + PIECE_BYTES]
        line_end = window.rfind(b"\n", PIECE_BYTES // 2) + 1
        # A character that the window cuts in two is left to the next part.
        part = window[: line_end or None].decode(errors="ignore")
        yield part
        start += len(part.encode())
    if start < len(data):
        yield data[start:].decode()


def _parse(member: str) -> Piece:
    header, _, text = member.partition("\n")
    start, _, label = header.partition(" ")
    return Piece(int(start), Origin(*json.loads(label)), text)


def _from_byte(piece: Piece, start: int) -> Piece:
    if piece.start >= start:
        return piece
    return Piece(start, piece.origin, piece.text.encode()[start - piece.start :].decode(errors="ignore"))
