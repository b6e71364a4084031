"""Runs a Prometheus on loopback, in a temporary folder. The demos and tests use it."""

import json
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from examples.postgres import free_port, program

_START_SECONDS = 60


@dataclass(frozen=True)
class Prometheus:
    port: int
    pid: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def query(self, query: str) -> Any:
        """Returns the `result` of an instant query."""
        form = urlencode({"query": query}).encode()
        with build_opener(ProxyHandler({})).open(f"{self.url}/api/v1/query", form, timeout=10) as answer:
            return json.load(answer)["data"]["result"]


@contextmanager
def prometheus(targets: Sequence[str], scrape_interval: float = 1) -> Iterator[Prometheus]:
    """Runs a server that scrapes `/metrics` of each target, given as `host:port` or `http://host:port`.

    It returns once every target has been scraped, which takes about five seconds.
    """
    addresses = [target.removeprefix("http://") for target in targets]
    interval = f"{round(scrape_interval * 1000)}ms"
    scrape = {"job_name": "tenants", "scrape_interval": interval, "static_configs": [{"targets": addresses}]}
    with TemporaryDirectory() as folder:
        port, log = free_port(), Path(folder, "log")
        # JSON is YAML too.
        Path(folder, "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        options = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        command = [program("prometheus"), *options]
        with (
            log.open("w") as errors,
            subprocess.Popen(command, cwd=folder, stderr=errors, start_new_session=True) as process,
        ):
            try:
                server, deadline = Prometheus(port, process.pid), time.monotonic() + _START_SECONDS
                while not _has_scraped(server, len(addresses)):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"Prometheus has not started:\n{log.read_text()}")
                    time.sleep(0.05)
                yield server
            finally:
                process.kill()


def _has_scraped(server: Prometheus, targets: int) -> bool:
    with suppress(OSError):
        return len(server.query("up")) == targets
    return False
