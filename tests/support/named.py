"""Runs a Redis that plans know as the connection `other`."""

from tests.support.processes import RedisServer
from tests.support.waiting import until


class NamedRedis(RedisServer):
    """Plans log in to this server as `writer`. After a crash it has only what SAVE has stored."""

    def __init__(self, folder, monkeypatch):
        (folder / "other").mkdir()
        user = ["--user", "writer", "on", ">password", "~*", "&*", "+@all"]
        super().__init__(folder / "other", "--appendonly", "no", *user)
        monkeypatch.setenv("EXECUTOR_CONNECTIONS__OTHER", self.url.replace("//", "//writer:password@"))

    def restrict(self, rules):
        self.client.execute_command("ACL", "SETUSER", "writer", *rules.split())

    def crash(self):
        starts = self.logs().count(self.ready_prompt)
        self.kill()
        self.start()
        until(lambda: self.logs().count(self.ready_prompt) > starts)
