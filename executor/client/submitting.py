"""The client's methods that take a plan as a file, a dict or a `PlanSpec`."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from executor.client.on_demand import check_workers
from executor.client.running import Running
from executor.client.status import Status
from executor.domain.errors import Unreachable
from executor.domain.source import FilePath, Spec
from executor.engine.wait import Watcher
from executor.ledger.catalog import Capabilities
from executor.planfile.views import DiffView, ValidationView
from executor.status.views import PlanView

if TYPE_CHECKING:
    from executor.planfile.checks.plan import CheckedPlan
    from executor.planfile.checks.selection import Criteria

log = logging.getLogger(__name__)

# One tenant's id, or several.
Ids = str | int | Iterable[str | int]
# Fields with the values that they must have. Pairs can name a field twice.
Conditions = Mapping[str, Any] | Iterable[tuple[str, Any]]


class Submitting(Running, Status):
    def validate(
        self,
        spec: Spec,
        *,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
        id_field: str | None = None,
        header: bool | None = None,
        only: Ids | None = None,
        exclude: Ids | None = None,
        where: Conditions | None = None,
        behind: bool = False,
    ) -> ValidationView:
        """Checks a plan without storing it. Raises InvalidPlan, which lists every problem.

        The arguments are those of `submit`. Redis is asked only about step types, services and connections
        that this process does not know, and for `behind`.
        """
        from executor.planfile.validation import describe_checked

        checked = self._check(
            spec,
            vars,
            tenants,
            encoding,
            id_field,
            header,
            _criteria(only, exclude, where, behind),
            self._capabilities_if_reachable,
        )
        view = describe_checked(checked)
        unmet = self._actor.requirement_warnings(checked) if checked.definition.behind else []
        return view.model_copy(update={"warnings": [*view.warnings, *unmet]})

    def schema(self) -> dict[str, Any]:
        """Returns the JSON Schema of a plan file, including the custom steps that this process knows."""
        from executor.planfile.schema import plan_schema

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
        only: Ids | None = None,
        exclude: Ids | None = None,
        where: Conditions | None = None,
        behind: bool = False,
        hold: bool = False,
        submitter: str | None = None,
        override_freeze: str | None = None,
        override_window: str | None = None,
    ) -> PlanView:
        """Checks a plan, enqueues it, and returns without waiting for it.

        `spec` is the path of a plan file, a dict or a `PlanSpec`. `vars` overrides some of the plan's `vars`.
        `tenants` is the path of a tenant file, which replaces the plan's tenants. `encoding`, `id_field` and
        `header` describe that file.

        `only`, `exclude`, `where` and `behind` narrow the tenants, as the plan's keys of those names do. Both
        must hold. If `behind` leaves no tenant, no plan is made, and NothingBehind is raised.

        `key` makes the call safe to repeat: the same key returns the same plan, and starts nothing new. With
        `hold`, the plan stays READY until `start`. `submitter` names whose quota the plan counts against.

        `override_freeze` is a reason to start tenants despite the freezes that exist now. `override_window`
        is a reason to start them outside their windows. The events and the audit log record both.

        Raises InvalidPlan if the plan has problems. Raises Refused for a conflict or a quota, or if the key
        belongs to a different plan. After Unreachable the plan may exist, so repeat the call with its key.
        """
        checked = self._check(
            spec,
            vars,
            tenants,
            encoding,
            id_field,
            header,
            _criteria(only, exclude, where, behind),
            self._system.capabilities,
        )
        plan_id = self._actor.submit(
            checked,
            key,
            submitter,
            hold=hold,
            override_freeze=override_freeze,
            override_window=override_window,
        )
        return self.status(plan_id)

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
        only: Ids | None = None,
        exclude: Ids | None = None,
        where: Conditions | None = None,
        behind: bool = False,
        timeout: float | None = None,
        watch: Watcher | None = None,
        submitter: str | None = None,
        override_freeze: str | None = None,
        override_window: str | None = None,
    ) -> PlanView:
        """Submits a plan, and waits until it ends or needs a person. If no worker is running, it starts one.

        `timeout` and `watch` are those of `wait`, and the other arguments are those of `submit`. A
        KeyboardInterrupt pauses the plan, and is raised again once the running stages have ended.
        """
        checked = self._check(
            spec,
            vars,
            tenants,
            encoding,
            id_field,
            header,
            _criteria(only, exclude, where, behind),
            self._capabilities_for_run,
        )
        system = self._system.get(may_fall_back=True)
        if checked.tenants:
            check_workers(system, checked.definition)
        plan_id = self._actor.submit(
            checked, key, submitter, override_freeze=override_freeze, override_window=override_window
        )
        return self._actor.finish(self._run_polls(plan_id, timeout, watch))

    def diff(
        self,
        spec: Spec,
        *,
        vars: Mapping[str, Any] | None = None,
        tenants: FilePath | None = None,
        encoding: str | None = None,
        id_field: str | None = None,
        header: bool | None = None,
        only: Ids | None = None,
        exclude: Ids | None = None,
        where: Conditions | None = None,
        behind: bool = False,
    ) -> DiffView:
        """Returns what the plan would write and send for each tenant. It changes nothing.

        The arguments are those of `submit`.
        """
        checked = self._check(
            spec,
            vars,
            tenants,
            encoding,
            id_field,
            header,
            _criteria(only, exclude, where, behind),
            self._system.capabilities,
        )
        return self._system.get().diff(checked)

    def _check(
        self,
        spec: Spec,
        vars: Mapping[str, Any] | None,
        tenants: FilePath | None,
        encoding: str | None,
        id_field: str | None,
        header: bool | None,
        criteria: "Criteria",
        capabilities: Callable[[], Capabilities | None],
    ) -> "CheckedPlan":
        from executor.planfile.check import check
        from executor.planfile.files.plan import TenantOptions, folder_of, read_plan

        source = read_plan(spec, TenantOptions(tenants, encoding, id_field, header))
        if self._settings.is_private:
            source.folder = str(folder_of(spec).absolute())
        narrowing = self._actor.narrowing(criteria, list_has_changed=tenants is not None)
        return check(source, vars or {}, self._settings, capabilities, narrowing=narrowing)

    def _capabilities_if_reachable(self) -> Capabilities | None:
        try:
            return self._system.capabilities()
        except Unreachable as error:
            log.warning("The workers' step types, services and connections could not be read. %s", error)
            return None

    def _capabilities_for_run(self) -> Capabilities:
        """Returns the workers' capabilities. If no worker runs, the new one has only this process's."""
        system = self._system.get(may_fall_back=True)
        return system.catalog.read() if system.backlog.workers() else {}


def _criteria(only: Ids | None, exclude: Ids | None, where: Conditions | None, behind: bool) -> "Criteria":
    from executor.planfile.checks.selection import Criteria

    return Criteria.from_arguments(only, exclude, where, behind)
