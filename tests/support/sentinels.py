"""Runs a real Redis primary, its replica and three sentinels."""

import select
import socket
import threading
from contextlib import ExitStack, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import quote

import redis

from tests.support.processes import Process, free_port, redis_program
from tests.support.waiting import until

NAME = "main"
# These passwords have characters that a URL must escape. Tests search the output for "hush".
PASSWORD, SENTINEL_PASSWORD = "hush@/,1", "hush&?2"


class Node(Process):
    """Runs a Redis server or a sentinel."""

    def __init__(self, folder, password, certificate, lines, *options):
        self.port = free_port()
        (folder := folder / str(self.port)).mkdir()
        own, tls = [f"port {self.port}"], {}
        if certificate:
            cert, key = certificate
            own = ["port 0", f"tls-port {self.port}", "tls-replication yes", "tls-auth-clients no"]
            own += [f"tls-cert-file {cert}", f"tls-key-file {key}", f"tls-ca-cert-file {cert}"]
            tls = {"ssl": True, "ssl_ca_certs": str(cert)}
        (folder / "conf").write_text("\n".join(["bind 127.0.0.1", f"requirepass {password}", *own, *lines]))
        self._client = redis.Redis(
            "127.0.0.1", self.port, password=password, decode_responses=True, protocol=2, retry=None, **tls
        )
        super().__init__([redis_program(), str(folder / "conf"), *options], folder)

    @property
    def client(self):
        return self._client

    def ready(self):
        def answers():
            assert self.status == "running", self.logs()
            with suppress(redis.ConnectionError):
                return self.client.ping()

        return until(answers)


class Link(ThreadingTCPServer):
    """Forwards the replication traffic. Once `cut` is set, it drops everything and tells neither end."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Carrier)
        self.far_port, self.port, self.cut = port, self.server_address[1], False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Carrier(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.far_port)) as far:
            other = {far: self.request, self.request: far}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(other, [], [])[0]:
                    if not (data := end.recv(2**16)):
                        return
                    if not self.server.cut:
                        other[end].sendall(data)


class Sentinels(ExitStack):
    """Runs the servers and sentinels. Nothing fails over until a test asks, however slow the machine is."""

    def start(self, folder, certificate=None):
        def node(password, lines, *options):
            started = Node(folder, password, certificate, lines, *options)
            self.callback(started.teardown)
            started.ready()
            return started

        server = [f"masterauth {PASSWORD}", 'save ""', "appendonly yes", "repl-diskless-sync-delay 0"]
        self.primary = node(PASSWORD, server)
        self.link = self.enter_context(Link(self.primary.port))
        self.replica = node(PASSWORD, [*server, f"replicaof 127.0.0.1 {self.link.port}"])
        until(self.replica_confirms, what="the replica")
        watch = [
            f"sentinel monitor {NAME} 127.0.0.1 {self.primary.port} 1",
            f"sentinel auth-pass {NAME} {PASSWORD}",
            f"sentinel down-after-milliseconds {NAME} 100000",
        ]
        self.sentinels = [node(SENTINEL_PASSWORD, watch, "--sentinel") for _ in range(3)]
        until(lambda: all(map(self._sees_replica, self.sentinels)), what="the sentinels")
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = (
            f"redis{'s' * bool(certificate)}+sentinel://:{quote(PASSWORD, safe='')}@{hosts}/{NAME}/3"
            f"?sentinel_password={quote(SENTINEL_PASSWORD, safe='')}"
        ) + (f"&ssl_ca_certs={certificate[0]}" if certificate else "")

    def until_acquainted(self):
        for sentinel in self.sentinels:
            until(lambda node=sentinel: node.client.sentinel_master(NAME)["num-other-sentinels"] == 2)

    def kill_primary(self):
        """Kills the primary, and waits for the failover.

        Only one sentinel is made to notice, and the others vote for it. A split vote would cost minutes.
        """
        self.primary.kill()
        for option, millis in [("failover-timeout", 10_000), ("down-after-milliseconds", 1000)]:
            self.sentinels[-1].client.sentinel_set(NAME, option, millis)
        self._until_promoted()

    def fail_over(self):
        """Fails over while the old primary is up. It accepts writes for several seconds more."""
        self.sentinels[-1].client.execute_command("SENTINEL", "FAILOVER", NAME)
        self._until_promoted()

    def _until_promoted(self):
        until(lambda: "+promoted-slave" in self.sentinels[-1].logs(), what="the failover")

    def replica_confirms(self):
        with self.primary.client.pipeline(transaction=False) as pipe:
            linked = self.replica.client.info("replication")["master_link_status"] == "up"
            return linked and pipe.publish("any", "").wait(1, 100).execute()[-1]

    @staticmethod
    def _sees_replica(sentinel):
        return any(replica["master-link-status"] == "ok" for replica in sentinel.client.sentinel_slaves(NAME))
