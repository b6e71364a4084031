"""A Task's outputs, and the journal's records of what they were when a step read them."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from executor.domain import limits
from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.storable import storable
from executor.steps.context.leased_task import LeasedTask
from executor.templates.derivation import leaves
from executor.templates.echoes import SHORTEST
from executor.templates.find import reads_outputs
from executor.templates.render import unavailable
from executor.templates.secrets import MissingSecret, Secrets, mask_sealed

# An id with this prefix names a sensitive output that no step can read. It is kept so that it can be
# redacted.
_UNNAMED = "#"
# This id has the derived values that no template may give again. They are sealed, and kept for the same
# reason.
_DERIVED = _UNNAMED + "derived"
# This prefix, followed by an id, marks that output as sensitive although its step is not.
_MARKED = _UNNAMED + "sensitive:"
# This prefix, followed by an id, has that output as people may see it. It is stored only if the output
# contains what sealing leaves in place: a sensitive step's value, or a secret that the plan does not name.
_SHOWN = _UNNAMED + "shown:"
_MOST_DERIVED = 200
_READ = "read_outputs"

Records = list[Mapping[str, Any]]


class Outputs:
    def __init__(
        self,
        leased: LeasedTask,
        definition: PlanDefinition,
        seal: Callable[[Any], Any],
        unseal: Callable[[Any], Any],
        redact: Callable[[Any], Any],
    ) -> None:
        self._leased, self._definition, self._seal, self._unseal = leased, definition, seal, unseal
        self._redact = redact
        self._shared = self._unseal_each(_apart(leased.workspace.shared))
        # `all` includes the outputs of `before`, and those that no step can read. It is replaced and never
        # changed, so any thread may read it.
        self.all = self._shared | self._unseal_each(leased.workspace.outputs)
        self.values = _readable(self.all)

    @property
    def sensitive(self) -> list[Any]:
        """The outputs that must be redacted."""
        outputs = self.all
        return [outputs[id] for id in self._sensitive_ids(outputs)]

    @property
    def marked(self) -> set[str]:
        """The ids that `mark_sensitive` was called with."""
        return {id.removeprefix(_MARKED) for id in self.all if id.startswith(_MARKED)}

    def mark_sensitive(self, id: str) -> None:
        self._store({**self._leased.workspace.outputs, _MARKED + id: None})
        self._renew_shown(id)

    def keep(self, id: str | None, output: Any) -> None:
        """Stores a step's output. A sensitive one that it replaces is kept unnamed, to be redacted."""
        stored, id = dict(self._leased.workspace.outputs), id or _UNNAMED
        if id in stored and id in self._sensitive_ids(stored):
            stored[f"{_UNNAMED}{len(stored)}"] = stored[id]
        # The limit is for all of a Task's outputs, because each claim carries them all.
        output = storable({**_readable(stored), id: output}, "steps")[id]
        self._store({**stored, id: self._seal(output)})
        self._renew_shown(id)

    def _renew_shown(self, changed: str) -> None:
        """A sensitive output may have a value that an earlier output has echoed, so all are redacted anew."""
        stored = self._leased.workspace.outputs
        for id in _readable(stored) if _is_sensitive(changed, stored, self._definition) else [changed]:
            self._keep_shown(id)

    def _keep_shown(self, id: str) -> None:
        """Redacts the output now, because those who list outputs do not have the worker's secrets."""
        stored = self._leased.workspace.outputs
        if _is_sensitive(id, stored, self._definition):
            return
        masked = mask_sealed(stored[id])
        if (shown := self._redact(masked)) != masked:
            self._store({**stored, _SHOWN + id: json.dumps(shown)})
        elif _SHOWN + id in stored:
            # The id stays, because `keep` numbers the unnamed outputs by how many ids there are.
            self._store({**stored, _SHOWN + id: None})

    def remember(self, derived: Iterable[str]) -> None:
        """Stores derived values. The oldest are dropped at the limit, because each claim carries them all."""
        stored = self._leased.workspace.outputs
        kept = stored.get(_DERIVED, [])
        if new := [value for value in self._seal(sorted(derived)) if value not in kept]:
            kept = [*kept, *new][-_MOST_DERIVED:]
            while sum(map(len, kept)) > limits.OUTPUT_BYTES:
                del kept[0]
            self._store({**stored, _DERIVED: kept})

    def start_over(self) -> None:
        """Drops the outputs, for a Task that starts again. Sensitive ones are kept without their names."""
        if stored := self._leased.workspace.outputs:
            ids = enumerate(self._sensitive_ids(stored))
            self._store({id if id == _DERIVED else f"{_UNNAMED}{at}": stored[id] for at, id in ids})

    def note_reading(self, spec: StepSpec) -> None:
        """Journals the outputs that the step can read, once for each run of the step.

        A `retry` can replace them, and the step's undo must use the ones that the step saw.
        """
        leased = self._leased
        if _READ not in leased.workspace.state and reads_outputs(spec):
            leased.workspace.state[_READ] = True
            leased.journal({_READ: _readable(leased.workspace.outputs)})

    def readings(self, records: Sequence[Mapping[str, Any]]) -> list[tuple[dict[str, Any], Records]]:
        """Returns, for each run in a step's journal, the outputs that it read and its other records."""
        runs: list[tuple[dict[str, Any], Records]] = []
        for record in records:
            if _READ in record:
                runs.append((_readable(self._shared) | self._unseal_each(record[_READ]), []))
            elif runs:
                runs[-1][1].append(record)
        return runs or [(self.values, list(records))]

    def _sensitive_ids(self, outputs: Mapping[str, Any]) -> list[str]:
        return [id for id in outputs if _is_sensitive(id, outputs, self._definition)]

    def _store(self, stored: dict[str, Any]) -> None:
        self._leased.keep_outputs(stored)
        self.all = self._shared | self._unseal_each(stored)
        # The templates' variables refer to this dict, so it must be changed in place.
        self.values.clear()
        self.values.update(_readable(self.all))

    def _unseal_each(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        def unseal(output: object) -> object:
            try:
                return self._unseal(output)
            except MissingSecret as missing:
                return unavailable(f"this output holds a secret, and {missing}")

        return {id: unseal(output) for id, output in stored.items()}


def shown_outputs(stored: Mapping[str, Any], definition: PlanDefinition, tenant: str) -> dict[str, Any]:
    """Returns the outputs that people may see, with their secrets masked."""
    # An output of format 1 was not masked when it was kept, and may echo a sensitive one.
    sensitive = mask_sealed([stored[id] for id in stored if _is_sensitive(id, stored, definition)])
    hidden = {text for text in leaves(sensitive) if len(text.strip()) >= SHORTEST}
    hidden -= {tenant, definition.name, definition.version}
    return {
        id: json.loads(shown)
        if (shown := stored.get(_SHOWN + id))
        else Secrets({}).redact_data(mask_sealed(output), hidden)
        for id, output in _readable(stored).items()
        if not _is_sensitive(id, stored, definition)
    }


def _apart(shared: Mapping[str, Any]) -> dict[str, Any]:
    """Renames the unnamed outputs of `before`, so that a Task's own do not replace them."""
    return {
        f"{_UNNAMED}before{id}" if id.startswith(_UNNAMED) and not id.startswith(_MARKED) else id: output
        for id, output in shared.items()
        if not id.startswith(_SHOWN)
    }


def _is_sensitive(id: str, outputs: Mapping[str, Any], definition: PlanDefinition) -> bool:
    if id.startswith(_UNNAMED):
        return not id.startswith(_SHOWN)
    return id in definition.sensitive_ids or _MARKED + id in outputs


def _readable(outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {id: output for id, output in outputs.items() if not id.startswith(_UNNAMED)}
