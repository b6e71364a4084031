"""A Task's outputs, and the journal's notes of what they were when a step read them."""

from collections.abc import Mapping, Sequence
from typing import Any

from executor.application.checking.data import storable
from executor.application.checking.templates import reads_outputs
from executor.application.running.hold import Hold
from executor.application.secrets import MissingSecret, Named, Secrets
from executor.application.templates import unavailable
from executor.domain.spec import Change, StepSpec

# Begins the id of a sensitive output that no step can read. It is kept so that it can be redacted.
_UNNAMED = "#"
_READ = "read_outputs"

Records = list[Mapping[str, Any]]


class Outputs:
    def __init__(self, hold: Hold, change: Change, secrets: Secrets, named: Named) -> None:
        self._hold, self._change, self._secrets, self._named = hold, change, secrets, named
        self.values = self._unseal(hold.workspace.outputs)

    @property
    def sensitive(self) -> list[Any]:
        return [self.values[id] for id in self._sensitive_ids()]

    def keep(self, id: str | None, output: Any) -> None:
        stored, id = dict(self._hold.workspace.outputs), id or _UNNAMED
        if id in stored and id in self._sensitive_ids():
            stored[f"{_UNNAMED}{len(stored)}"] = stored[id]
        # The limit is for all of a Task's outputs, because each claim carries them all.
        output = storable({**_readable(stored), id: output}, "steps")[id]
        self._store({**stored, id: self._secrets.seal(output, self._named)})

    def start_over(self) -> None:
        if stored := self._hold.workspace.outputs:
            self._store({f"{_UNNAMED}{at}": stored[id] for at, id in enumerate(self._sensitive_ids())})

    def note_reading(self, spec: StepSpec) -> None:
        """Once in each run of the step. A `retry` can replace the outputs that its undo must go by."""
        hold = self._hold
        if _READ not in hold.workspace.state and reads_outputs(spec):
            hold.workspace.state[_READ] = True
            hold.journal({_READ: _readable(hold.workspace.outputs)})

    def readings(self, records: Sequence[Mapping[str, Any]]) -> list[tuple[dict[str, Any], Records]]:
        """For each run in a step's journal, the outputs that it read and its other records."""
        runs: list[tuple[dict[str, Any], Records]] = []
        for record in records:
            if _READ in record:
                runs.append((self._unseal(record[_READ]), []))
            elif runs:
                runs[-1][1].append(record)
        return runs or [(self.values, list(records))]

    def _sensitive_ids(self) -> list[str]:
        ids = self._change.sensitive_ids
        return [id for id in self.values if id in ids or id.startswith(_UNNAMED)]

    def _store(self, stored: dict[str, Any]) -> None:
        self._hold.keep_outputs(stored)
        # The templates' scope has this very dict.
        self.values.clear()
        self.values.update(self._unseal(stored))

    def _unseal(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        def unseal(output: object) -> object:
            try:
                return self._secrets.unseal(output)
            except MissingSecret as missing:
                return unavailable(f"this output holds a secret, and {missing}")

        return {id: unseal(output) for id, output in stored.items()}


def _readable(outputs: Mapping[str, Any]) -> dict[str, Any]:
    return {id: output for id, output in outputs.items() if not id.startswith(_UNNAMED)}
