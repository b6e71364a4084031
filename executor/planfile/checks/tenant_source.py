"""Renders the fields of `tenants: {url}` or `{database}` and fetches the list, while the plan is checked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from executor.domain import limits
from executor.domain.model import explain
from executor.domain.source import Source
from executor.domain.storable import plain_copy
from executor.domain.values import snake_case
from executor.planfile.checks.tenants import UNREAD
from executor.templates.derivation import Watcher
from executor.templates.quoting import Quoting
from executor.templates.render import WATCHER, RenderError, Variables, render

_QUOTING = {"url": Quoting.URL, "sql": Quoting.SQL}


@dataclass(frozen=True)
class TenantSource:
    # Raises ValidationError if a field is invalid, and ValueError if the list cannot be fetched.
    fetch: Callable[[dict[str, Any]], object]
    secret: Callable[[str], str]
    # Hides secrets in a text. Its second argument has more values to hide.
    redact: Callable[[str, Iterable[str]], str]

    def read(self, written: dict[str, Any], variables: Variables, source: Source) -> object:
        """Returns the tenants, or reports the problem and returns UNREAD."""
        derived: set[str] = set()
        source.ids_chosen = True
        variables = {name: variables[name] for name in ("plan", "vars", "firing") if name in variables} | {
            "secret": self.secret,
            WATCHER: Watcher(lambda derivation: derived.update(derivation.values)),
        }
        try:
            return self.fetch(
                {
                    key: render(value, variables, _QUOTING.get(snake_case(key), Quoting.NONE))
                    for key, value in plain_copy(written, ("tenants",), source, limits.SPEC_BYTES).items()
                }
            )
        except ValidationError as invalid:
            for path, message in explain(invalid):
                source.report(("tenants", *path), self.redact(message, derived))
        except (RenderError, ValueError) as error:
            source.report(("tenants",), self.redact(str(error), derived))
        return UNREAD
