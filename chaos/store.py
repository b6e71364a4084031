"""The store is the Redis that plans write to. It is never killed, and its log comes from MONITOR."""

import re
import socket
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from chaos.evidence import STORE, Write
from chaos.gateway import Gateway
from chaos.processes import RedisServer
from chaos.waiting import within

# Keys are "data:SCOPE:STAGE:STEP", with the tenant as a field or as a last part.
_WRITE = re.compile(r'\+([\d.]+) \[[^]]*\] "(SET|HSET|HDEL|DEL|UNLINK)" ("data:.*)', re.IGNORECASE)
# A restore writes back another plan's value, so the value does not show which plan is restoring. The `marks`
# key that is passed to the script does.
_SCRIPT = re.compile(r'\] "EVAL(?:SHA)?" .*:plan:(\w+):marks"', re.IGNORECASE)
_PUBLISH = re.compile(r'\] "PUBLISH" "changed" "(.*)"', re.IGNORECASE)


class Store(RedisServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(STORE, folder)
        self._writes: list[Write] = []
        self._echoes = 0

    def open(self, values: Mapping[str, str]) -> None:
        """Stores the initial values, and then logs every write and passes each publish on to the gateway."""
        self.await_ready()
        self._latest: dict[str, str | None] = dict(values)
        self.gateway = Gateway(self._latest)
        with self.client.pipeline() as pipe:
            for location, value in values.items():
                key, _, name = location.partition(" ")
                if name:
                    pipe.hset(key, name, value)
                else:
                    pipe.set(key, value)
            pipe.execute()
        link = socket.create_connection(("127.0.0.1", self.port))
        link.sendall(b"MONITOR\r\n")
        link.recv(len(b"+OK\r\n"))
        threading.Thread(target=self._follow, args=(link,), daemon=True).start()

    def log(self) -> list[Write]:
        echoes = self._echoes
        self.client.echo("caught up")
        if not within(30, lambda: self._echoes > echoes):
            raise RuntimeError(
                "The store's MONITOR connection has stopped reporting, so its log is incomplete."
            )
        return list(self._writes)

    def values(self) -> dict[str, str]:
        return dict(self._locations())

    def _locations(self) -> Iterator[tuple[str, str]]:
        client: Any = self.client
        for key in client.scan_iter("data:*", count=1000):
            if client.type(key) == "hash":
                yield from ((f"{key} {name}", value) for name, value in client.hgetall(key).items())
            else:
                yield key, client.get(key)

    def _follow(self, link: socket.socket) -> None:
        plan = ""
        with link, link.makefile(encoding="ascii") as lines:
            for line in lines:
                if write := _WRITE.match(line):
                    self._writes.append(read := _read(float(write[1]), write[2].upper(), write[3], plan))
                    self._latest[read.location] = read.value
                elif message := _PUBLISH.search(line):
                    self.gateway.tell(message[1])
                elif script := _SCRIPT.search(line):
                    plan = script[1]
                elif line.endswith('"caught up"\n'):
                    self._echoes += 1


def _read(at: float, command: str, quoted: str, plan: str) -> Write:
    arguments = re.findall(r'"([^"]*)"', quoted)
    value = arguments.pop() if command.endswith("SET") else None
    location = " ".join(arguments)
    _, _, stage, step, tenant = re.split("[: ]", location)
    author, _, worker = (value or "").partition(" by ")
    if author != plan:
        stage, step, worker = f"undo {stage}", "restore", ""
    return Write(
        at=at,
        plan=plan,
        tenant=tenant,
        unit=stage,
        step=step,
        worker=worker or None,
        location=location,
        value=value,
    )
