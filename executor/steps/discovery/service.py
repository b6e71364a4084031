"""The instances of a named service: a briefly cached list from Nacos, or else its fixed addresses."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Callable

from executor.domain.outcomes import StepError
from executor.ledger.connection import Connection
from executor.ledger.errors import as_step_errors
from executor.net.http.client import HttpClient
from executor.settings import NacosSettings, ServiceSettings
from executor.steps.discovery.known import KnownInstances
from executor.steps.discovery.nacos import NONE_LISTED, Nacos, NacosError, NacosRefusal, ThresholdReached

log = logging.getLogger(__name__)


class Service:
    """A service that has only fixed addresses."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._addresses, self._positions = list(settings.addresses), itertools.count()

    def instances(self) -> list[str]:
        """Returns base URLs, for a step that needs any one instance. Raises StepError if there are none."""
        return list(self._addresses)

    def all_instances(self) -> list[str]:
        """Returns base URLs, for a step that must reach every instance.

        The list includes all that discovery last listed. Raises StepError if those are not known.
        """
        return list(self._addresses)

    def next_position(self) -> int:
        """Returns a number that rises with each call, for round robin."""
        # The processes of a pool must not all begin with the same instance.
        return os.getpid() + next(self._positions)


class NacosService(Service):
    def __init__(
        self,
        name: str,
        settings: ServiceSettings,
        nacos: NacosSettings,
        http: HttpClient,
        ledger: Callable[[], Connection],
        kept_seconds: float,
    ) -> None:
        super().__init__(settings)
        self._name, self._cache_seconds = name, nacos.cache
        self._nacos = Nacos(nacos, name, http)
        self._listing = KnownInstances(ledger, self._nacos.identity, kept_seconds)
        # One thread asks Nacos, and the others wait for its answer.
        self._lock = threading.Lock()
        self._found: list[str] = []
        self._error: NacosError | None = None
        self._fresh_until, self._logged = 0.0, ""

    def instances(self) -> list[str]:
        with as_step_errors(), self._lock:
            self._refresh()
            if self._found or self._addresses:
                return list(self._found or self._addresses)
            if self._is_down and (listed := self._listing.read()):
                return listed
            raise self._no_instances()

    def all_instances(self) -> list[str]:
        with as_step_errors(), self._lock:
            listed = self._listing.read()
            if self._found and not set(listed) <= set(self._found):
                # Another process has seen instances that the cached list lacks.
                self._fresh_until = 0
            self._refresh()
            if self._found:
                return list(self._found)
            # The fixed addresses are not enough by themselves, because there may be other instances.
            if self._is_down and (listed := self._listing.read()):
                return sorted({*listed, *self._addresses})
            never_listed = ", and no worker has an earlier list of the instances"
            raise self._no_instances(never_listed if self._is_down else "")

    def _refresh(self) -> None:
        # A failure is cached too, so that an outage does not make every step wait for a time-out.
        if time.monotonic() >= self._fresh_until:
            self._ask()
            self._fresh_until = time.monotonic() + self._cache_seconds
        if isinstance(self._error, NacosRefusal):
            raise StepError(f"service {self._name}: {self._why_none}", code="DISCOVERY_REFUSED")

    def _ask(self) -> None:
        asked_at = self._listing.now()
        try:
            self._found, self._error = self._nacos.instances(), None
        except NacosError as error:
            self._found, self._error = [], error
        if self._found:
            self._logged = ""
            self._listing.keep(self._found, asked_at)
        elif self._logged != self._why_none:
            self._logged = self._why_none
            log.warning("Service %s: %s.", self._name, self._why_none)

    @property
    def _is_down(self) -> bool:
        return self._error is not None and not isinstance(self._error, ThresholdReached)

    @property
    def _why_none(self) -> str:
        return self._error.reason if self._error else NONE_LISTED

    def _no_instances(self, more: str = "") -> StepError:
        return StepError(f"service {self._name}: {self._why_none}{more}", transient=True, code="NO_INSTANCES")
