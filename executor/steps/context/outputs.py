"""A Task's outputs, and the journal's notes of what they were when a step read them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from executor.domain import limits
from executor.domain.spec import PlanDefinition, StepSpec
from executor.domain.storable import storable
from executor.steps.context.leased_task import LeasedTask
from executor.templates.find import reads_outputs
from executor.templates.render import unavailable
from executor.templates.secrets import MissingSecret

# Begins the id of a sensitive output that no step can read. It is kept so that it can be redacted.
_UNNAMED = "#"
# Derived values that no template may give again. They are kept, sealed, for the same reason.
_DERIVED = _UNNAMED + "derived"
# Before an id, it marks an output as sensitive though its step is not.
_MARKED = _UNNAMED + "sensitive:"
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
    ) -> None:
        self._leased, self._definition, self._seal, self._unseal = leased, definition, seal, unseal
        # With those that no step can read. It is replaced, never changed, so any thread may read it.
        self.all = self._unseal_each(leased.workspace.outputs)
        self.values = _readable(self.all)

    @property
    def sensitive(self) -> list[Any]:
        outputs = self.all
        return [outputs[id] for id in self._sensitive_ids(outputs)]

    @property
    def marked(self) -> set[str]:
        return {id.removeprefix(_MARKED) for id in self.all if id.startswith(_MARKED)}

    def mark_sensitive(self, id: str) -> None:
        self._store({**self._leased.workspace.outputs, _MARKED + id: None})

    def keep(self, id: str | None, output: Any) -> None:
        stored, id = dict(self._leased.workspace.outputs), id or _UNNAMED
        if id in stored and id in self._sensitive_ids(stored):
            stored[f"{_UNNAMED}{len(stored)}"] = stored[id]
        # The limit is for all of a Task's outputs, because each claim carries them all.
        output = storable({**_readable(stored), id: output}, "steps")[id]
        self._store({**stored, id: self._seal(output)})

    def remember(self, derived: Iterable[str]) -> None:
        """The oldest make room, because each claim carries them all."""
        stored = self._leased.workspace.outputs
        kept = stored.get(_DERIVED, [])
        if new := [value for value in self._seal(sorted(derived)) if value not in kept]:
            kept = [*kept, *new][-_MOST_DERIVED:]
            while sum(map(len, kept)) > limits.OUTPUT_BYTES:
                del kept[0]
            self._store({**stored, _DERIVED: kept})

    def start_over(self) -> None:
        if stored := self._leased.workspace.outputs:
            ids = enumerate(self._sensitive_ids(stored))
            self._store({id if id == _DERIVED else f"{_UNNAMED}{at}": stored[id] for at, id in ids})

    def note_reading(self, spec: StepSpec) -> None:
        """Once in each run of the step. A `retry` can replace the outputs that its undo must go by."""
        leased = self._leased
        if _READ not in leased.workspace.state and reads_outputs(spec):
            leased.workspace.state[_READ] = True
            leased.journal({_READ: _readable(leased.workspace.outputs)})

    def readings(self, records: Sequence[Mapping[str, Any]]) -> list[tuple[dict[str, Any], Records]]:
        """For each run in a step's journal, the outputs that it read and its other records."""
        runs: list[tuple[dict[str, Any], Records]] = []
        for record in records:
            if _READ in record:
                runs.append((self._unseal_each(record[_READ]), []))
            elif runs:
                runs[-1][1].append(record)
        return runs or [(self.values, list(records))]

    def _sensitive_ids(self, outputs: Mapping[str, Any]) -> list[str]:
        ids = self._definition.sensitive_ids
        return [id for id in outputs if id in ids or id.startswith(_UNNAMED) or _MARKED + id in outputs]

    def _store(self, stored: dict[str, Any]) -> None:
        self._leased.keep_outputs(stored)
        self.all = self._unseal_each(stored)
        # The templates' scope has this very dict.
        self.values.clear()
        self.values.update(_readable(self.all))

    def _unseal_each(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        def unseal(output: object) -> object:
            try:
                return self._unseal(output)
            except MissingSecret as missing:
                return unavailable(f"this output holds a secret, and {missing}")

        return {id: unseal(output) for id, output in stored.items()}


def _readable(outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {id: output for id, output in outputs.items() if not id.startswith(_UNNAMED)}
