"""Checks the names by which a plan refers to the workers' settings and secrets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from executor.domain.values import nearest
from executor.settings import Settings
from executor.steps.setup import ReadCapabilities

# A plan may name these although no running worker has them, as long as some worker has had them. Submitting
# then gives a warning.
_WARNED_OF = ("secret", "database", "command", "app")


@dataclass
class WorkerNames:
    settings: Settings
    capabilities: ReadCapabilities
    # Each name that has passed `check`, with its kind.
    _used: set[tuple[str, str]] = field(default_factory=set)

    def check(self, kind: str, name: str) -> None:
        """Raises ValueError for a name that neither the settings here nor any worker's have."""
        own = self.settings.names[kind]
        if name not in own:
            theirs = self.capabilities()
            known = {*own, *(theirs or {}).get(kind, ())}
            # If neither the settings nor any worker list names of this kind, the name cannot be judged.
            if name not in known and (own or theirs is not None):
                raise ValueError(f"no {kind} is named '{name}' in the settings; {nearest(name, known)}")
        self._used.add((kind, name))

    def lacking(self, secrets: Iterable[str | None]) -> Iterator[str]:
        """Yields a warning for each name or secret that none of the running workers has, if there are any."""
        used = [*self._used, *(("secret", name) for name in secrets if name is not None)]
        wanted = sorted((kind, name) for kind, name in used if kind in _WARNED_OF)
        if not wanted or not (running := (self.capabilities() or {}).get("running")):
            return
        for kind, name in wanted:
            if name not in running.get(kind, ()):
                what = (
                    f"EXECUTOR_SECRET_{name}" if kind == "secret" else f"the {kind} '{name}' in its settings"
                )
                yield f"no running worker has {what}, so the steps that use it would fail"
