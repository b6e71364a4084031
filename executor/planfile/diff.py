"""Works out what a plan would do to each tenant, without changing anything."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pydantic import ValidationError

from executor.domain import limits
from executor.domain.errors import BadInput, shortened
from executor.domain.model import explain
from executor.domain.plan.waves import deal
from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.superseding import Subject, key_subject
from executor.domain.values import as_text, snake_case, snake_keys
from executor.planfile.checks.plan import CheckedPlan
from executor.planfile.views import ChangeGroupView, ChangeView, DiffView, TenantDiffView
from executor.steps.base import Effect, Preview, Reading
from executor.steps.context import PlanInfo, variables_for
from executor.steps.types import StepTypes
from executor.templates.budget import one_budget
from executor.templates.find import reads_outputs
from executor.templates.render import RenderError, Variables, references, render_condition
from executor.templates.secrets import REDACTED, Secrets, secrets_in, writes_secret

# Gives each reading's answer as text, or None where there is no value.
Read = Callable[[Sequence[Reading]], Sequence[str | None]]
# Gives those of the keys and fields to which some plan has written a secret.
HoldingSecrets = Callable[[Sequence[Subject]], Collection[Subject]]

_TENANTS_PER_READ = 200


@dataclass(frozen=True)
class _Intent:
    stage: str
    type: str
    preview: Preview
    acts: bool
    # Whether the step writes a secret. If so, the current value is probably a secret too.
    secret: bool


def diff(
    checked: CheckedPlan, types: StepTypes, secrets: Secrets, read: Read, holding_secrets: HoldingSecrets
) -> DiffView:
    definition = checked.definition
    waves, tenants = deal(definition, checked.tenants)
    plan = PlanInfo("{plan.id}", definition.name, definition.version)
    remaining = ((wave.name, tenant) for wave in waves for tenant in tenants[wave.start : wave.stop])
    views, size = [], 0

    def counted(intent: _Intent) -> _Intent:
        nonlocal size
        size += len(intent.preview.target) + len(intent.preview.new or "")
        if size > limits.DIFF_BYTES:
            limit = f"{limits.DIFF_BYTES // limits.MIB} MiB"
            raise BadInput(f"The diff is larger than the limit of {limit}. Try it on fewer tenants.")
        return intent

    def changes_of(intents: list[list[_Intent]]) -> list[list[ChangeView]]:
        readings = list({intent.preview.read for own in intents for intent in own if intent.preview.read})
        found = dict(zip(readings, read(readings), strict=True))
        subjects = {reading: key_subject(reading.connection, *reading.command[1:]) for reading in readings}
        secret = holding_secrets(list(subjects.values()))
        hidden = {reading for reading, subject in subjects.items() if subject in secret}
        return [list(_changes(own, found, hidden, secrets)) for own in intents]

    while chunk := list(islice(remaining, _TENANTS_PER_READ)):
        all_variables = (
            variables_for(plan, definition.vars, tenant, {}, lambda _: REDACTED, columns=definition.columns)
            for _, tenant in chunk
        )
        intents = [list(map(counted, _intents(definition, types, variables))) for variables in all_variables]
        views += [
            TenantDiffView(
                tenant=tenant["id"],
                wave=wave,
                window=str(checked.windows[tenant["id"]]) if checked.windows else None,
                changes=changes,
            )
            for (wave, tenant), changes in zip(chunk, changes_of(intents), strict=True)
        ]
    of_plan = variables_for(
        replace(plan, status="{plan.status}"), definition.vars, {}, {}, lambda _: REDACTED
    )
    # No plan is made if nothing is behind, so no hook would run.
    hooks = map(definition.of_hook, definition.hook_stages if tenants else ())
    return DiffView(
        name=definition.name,
        version=definition.version,
        hooks=changes_of([[intent for hook in hooks for intent in _intents(hook, types, of_plan)]])[0],
        groups=_group(views),
        tenants=views,
        selection=checked.selection,
        warnings=checked.warnings,
    )


def _intents(definition: PlanDefinition, types: StepTypes, variables: Variables) -> Iterator[_Intent]:
    for name, when, specs in [
        ("preflight", None, definition.preflight),
        *((stage.name, stage.when, stage.steps) for stage in definition.stages),
    ]:
        if when is not None and references(when).need_a_worker:
            name = f"{name} (if {when.strip()})"
        elif when is not None and not render_condition(when, variables):
            continue
        for spec in (shown for step in specs for shown in types.of(step).shown_as(step)):
            acts = types.effect(spec) is not Effect.NONE
            secret = writes_secret(spec, definition)
            for preview in _previews(spec, types, variables):
                if spec.get("sensitive"):
                    preview = replace(preview, new=preview.new and REDACTED)
                yield _Intent(name, spec["type"], preview, acts, secret)


def _previews(spec: StepSpec, types: StepTypes, variables: Variables) -> list[Preview]:
    """Previews one step. A field that needs an earlier step's output is shown as it was written."""
    cls = types.of(spec)
    later = {key for key, value in spec.items() if reads_outputs(value)}
    try:
        with one_budget():
            fields = {
                key: value if key in later else cls.render_field(key, spec, variables)
                for key, value in spec.items()
            }
    except RenderError as error:
        return [Preview(shortened(f"would fail: {error}"), None)]
    try:
        previews = types.validate(fields).preview()
        if not cls.target_fields & set(map(snake_case, later)):
            return previews
    except ValidationError as invalid:
        if not (later or secrets_in(spec) or spec.get("sensitive")):
            return [Preview(f"would fail: {explain(invalid)[0][1]}", None)]
    shown = {
        key: value
        for key, value in snake_keys(fields).items()
        if key not in ("type", "id", *cls.credential_fields)
    }
    return [Preview("known only once it runs", as_text(shown))]


def _changes(
    intents: list[_Intent], found: dict[Reading, str | None], hidden: Collection[Reading], secrets: Secrets
) -> Iterator[ChangeView]:
    written: dict[Reading, str | None] = {}
    for intent in intents:
        preview, current = intent.preview, None
        if preview.read:
            current = written.get(preview.read, found[preview.read])
            written[preview.read] = preview.new
        # A secret is never shown as unchanged, because that would give it away.
        secret = intent.secret or preview.read in hidden
        same = preview.read is not None and current == preview.new and not (secret or preview.timed)
        yield ChangeView(
            stage=intent.stage,
            type=intent.type,
            target=preview.target,
            current=current and (REDACTED if secret else secrets.redact(current)),
            new=preview.new,
            changes=intent.acts and not same,
        )


def _group(tenants: list[TenantDiffView]) -> list[ChangeGroupView]:
    """Groups equal changes. The groups are in the order of the steps, and then the largest first."""
    groups: dict[ChangeView, list[str]] = {}
    # Each group's position among a tenant's changes of the same stage and type.
    positions: dict[ChangeView, int] = {}
    for tenant in tenants:
        earlier: Counter[tuple[str, str]] = Counter()
        for change in tenant.changes:
            generic = {
                name: _without_tenant_id(getattr(change, name), tenant.tenant)
                for name in ("target", "current", "new")
            }
            group = change.model_copy(update=generic)
            groups.setdefault(group, []).append(tenant.tenant)
            positions.setdefault(group, earlier[change.stage, change.type])
            earlier[change.stage, change.type] += 1
    steps = dict.fromkeys((group.stage, group.type) for group in groups)
    step_order = {step: at for at, step in enumerate(steps)}

    def order(group: ChangeView) -> tuple[int, int, int]:
        return step_order[group.stage, group.type], positions[group], -len(groups[group])

    return [ChangeGroupView(**dict(group), tenants=groups[group]) for group in sorted(groups, key=order)]


def _without_tenant_id(text: str | None, tenant: str) -> str | None:
    """Replaces the id with `{tenant}` where it is a whole word, but not inside a number or an address."""
    if not text or tenant not in text:
        return text
    first, *rest = text.split(tenant)
    for part in rest:
        joined = re.search(r"([^\W_]|\d\.)$", first[-2:]) or re.match(r"[^\W_]|\.\d", part)
        first += (tenant if joined else "{tenant}") + part
    return first
