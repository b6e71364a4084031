"""The client's methods that take a plan as it is written."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from executor.client.control import Control
from executor.client.on_demand import check_workers
from executor.client.status import Status
from executor.domain.errors import Refused, Unreachable
from executor.engine.selection import Selection
from executor.engine.wait import Waiting, Watcher
from executor.ledger.catalog import Capabilities
from executor.planfile.check import check
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.files.plan import FilePath, Spec, TenantOptions, read_plan
from executor.planfile.schema import plan_schema
from executor.planfile.validation import describe_checked
from executor.planfile.views import DiffView, ValidationView
from executor.status.views import PlanView

log = logging.getLogger(__name__)


class Submitting(Control, Status):
    def validate(
        self,
        spec: Spec,
        *,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
        id_field: str | None = None,
        header: bool | None = None,
    ) -> ValidationView:
        """Check a plan. Raises InvalidPlan with every problem. Redis is asked only for names unknown here."""
        return describe_checked(
            self._check(
                spec,
                vars,
                TenantOptions(tenants, encoding, id_field, header),
                self._capabilities_if_reachable,
            )
        )

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of a plan file, with the custom steps that are known here."""
        return plan_schema(self._settings)

    def submit(
        self,
        spec: Spec,
        *,
        key: str | None = None,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
        id_field: str | None = None,
        header: bool | None = None,
        hold: bool = False,
        submitter: str | None = None,
    ) -> PlanView:
        """Enqueue a dict, a PlanSpec or a file. The same `key` gives the same plan. `hold` stops at READY."""
        checked = self._check(
            spec, vars, TenantOptions(tenants, encoding, id_field, header), self._system.capabilities
        )
        return self.status(self._actor.submit(checked, key, submitter, hold=hold))

    def run(
        self,
        spec: Spec,
        *,
        key: str | None = None,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
        id_field: str | None = None,
        header: bool | None = None,
        timeout: float | None = None,
        watch: Watcher | None = None,
        submitter: str | None = None,
    ) -> PlanView:
        """Submit and wait, with a worker of its own if none is running.

        A KeyboardInterrupt pauses the plan, and is raised once the running stages have ended.
        """
        checked = self._check(
            spec, vars, TenantOptions(tenants, encoding, id_field, header), self._capabilities_for_run
        )
        system = self._system.get(may_fall_back=True)
        check_workers(system, checked.definition)
        whole = self._whole_plan(self._actor.submit(checked, key, submitter))
        with self._with_latest_status_on_timeout(whole), system.local_worker.available():
            try:
                return self._wait(whole, Waiting(timeout, watch, until_quiet=True), start_worker=True)
            except KeyboardInterrupt:
                self._pause_on_interrupt(whole, watch)
                raise

    def diff(
        self,
        spec: Spec,
        *,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
        id_field: str | None = None,
        header: bool | None = None,
    ) -> DiffView:
        """What the plan would write and send for each tenant. It has no effect."""
        checked = self._check(
            spec, vars, TenantOptions(tenants, encoding, id_field, header), self._system.capabilities
        )
        return self._system.get().diff(checked)

    def _check(
        self,
        spec: Spec,
        vars: Mapping[str, Any] | None,
        tenants: TenantOptions,
        capabilities: Callable[[], Capabilities | None],
    ) -> CheckedPlan:
        return check(read_plan(spec, tenants), vars or {}, self._settings, capabilities)

    def _capabilities_if_reachable(self) -> Capabilities | None:
        try:
            return self._system.capabilities()
        except Unreachable as error:
            log.warning("What the workers have is not known. %s", error)
            return None

    def _capabilities_for_run(self) -> Capabilities:
        """With no worker running, the one that is started has only what is known here."""
        system = self._system.get(may_fall_back=True)
        return system.catalog.read() if system.backlog.workers() else {}

    def _pause_on_interrupt(self, whole: Selection, watch: Watcher | None) -> None:
        try:
            try:
                self.pause(whole.plan_id, reason="interrupted")
                log.warning(
                    "Paused. Running stages end first; another Ctrl-C leaves them to the next worker."
                )
            except Refused:
                log.warning("It is already ending. Another Ctrl-C leaves the rest to the next worker.")
            self._wait(whole, Waiting(None, watch, until_quiet=True), start_worker=True)
        except KeyboardInterrupt:
            self._system.get().local_worker.kill()
