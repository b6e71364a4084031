"""Handles stray variables, which belong to a webhook or a Nacos whose URL is not set.

People keep secrets in variables and the rest in executor.toml. A command that runs in another folder sees
only the secrets. Commands therefore ignore stray variables, but workers refuse them.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

_LOGIN = {"username", "password"}


def without_strays(
    variables: dict[str, Any], file: Mapping[str, Any], environment: Iterable[str]
) -> dict[str, Any]:
    """Removes the strays from `variables`. It and `file` are the raw settings from those two sources."""
    for _, table, name in _entries(environment):
        from_variables, from_file = _at(variables, table, name), _at(file, table, name)
        if not isinstance(from_variables, dict):
            continue
        if table == "webhooks" and from_file is None and "url" not in from_variables:
            from_variables.clear()
        # Only a bare login is dropped. Any other variable shows that Nacos was meant to be used, and the
        # fixed addresses must not silently replace it.
        nacos = (
            _at(from_variables, "nacos") if table == "services" and _at(from_file, "nacos") is None else None
        )
        if isinstance(nacos, dict) and nacos.keys() <= _LOGIN:
            del from_variables["nacos"]
        if not from_variables:
            del variables[table][name]
    return variables


def strays_in(
    environment: Mapping[str, str], webhooks: Collection[str], nacos: Collection[str]
) -> Iterator[str]:
    """Yields a message for each stray variable. `nacos` has the names of the services that use Nacos."""
    for variable, table, name in _entries(environment):
        if environment[variable] and name not in (webhooks if table == "webhooks" else nacos):
            what = "the webhook" if table == "webhooks" else "the Nacos of the service"
            yield (
                f"{variable} is set, but {what} `{name}` has no url. "
                "Set the url in ./executor.toml or in another variable, or unset this variable."
            )


def _entries(environment: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Yields each variable that sets a part of a webhook or a Nacos, with its table and its entry's name."""
    for variable in sorted(environment):
        match variable.lower().split("__"):
            case ["executor_webhooks", name, _, *_]:
                yield variable, "webhooks", name
            case ["executor_services", name, "nacos", _]:
                yield variable, "services", name


def _at(value: object, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value
