"""Sandboxed Jinja. Only a plan's own text is a template: what an expression gives stays data."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any, NoReturn
from urllib.parse import quote, unquote

from jinja2 import StrictUndefined, TemplateRuntimeError, Undefined, meta, nodes
from jinja2.filters import do_urlencode
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from executor.application import derivation
from executor.application.derivation import Derivation, OutputPath, Recording, Watcher
from executor.application.urls import MARK, assemble_url
from executor.domain import limits
from executor.domain.values import as_text, nearest, snake_case

Scope = Mapping[str, Any]
# The name under which a scope may have a Watcher. No template can spell it.
WATCHER = "#watcher"


class Quoting(Enum):
    """What a field's text is, and so how the values of expressions are kept from changing its shape."""

    NONE = auto()
    URL = auto()
    PATH = auto()
    GLOB = auto()


class RenderError(Exception):
    """A template gave no value."""


class MissingField(TemplateRuntimeError):
    """A template needs a field that this tenant lacks."""


class TenantFields(dict[str, Any]):
    """A tenant in a scope, so that its missing fields can be told from other missing names."""

    def spelling(self, name: str) -> str:
        """A file's `baseUrl` has become `base_url`, and either names it."""
        return snake_case(name) if name not in self and snake_case(name) in self else name


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, finalize: Callable[[Any], str]) -> None:
        super().__init__(undefined=StrictUndefined, finalize=finalize, keep_trailing_newline=True)
        self.filters["tojson"] = lambda value, indent=None: json.dumps(
            _plain(value), ensure_ascii=False, indent=indent
        )
        self.filters[derivation.RECORD] = derivation.record

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A field named `items` or `values` is data, not the method of that name.
        if isinstance(obj, dict) and (attribute in obj or not hasattr(obj, attribute)):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, TenantFields) and isinstance(argument, str):
            argument = obj.spelling(argument)
        if isinstance(obj, dict) and isinstance(argument, str) and argument not in obj:
            if isinstance(obj, TenantFields):
                return self.undefined(hint=argument, exc=MissingField)
            return self.undefined(hint=f"there is no '{argument}'; {nearest(argument, obj)}")
        return super().getitem(obj, argument)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":
            too_large = abs(right) > 256 or abs(left) > 2**64
        else:
            sizes = [len(side) if isinstance(side, str | list | tuple) else side for side in (left, right)]
            too_large = sizes != [left, right] and sizes[0] * sizes[1] > limits.VALUE_BYTES
        if too_large:
            raise TemplateRuntimeError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


def _refuse(value: object) -> NoReturn:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    raise TemplateRuntimeError(f"the expression gives a {type(value).__name__}, not a value")


def _plain(value: Any) -> Any:
    """The value as JSON holds it. An undefined name inside it is an error."""
    if isinstance(value, str):
        return str(value)
    return json.loads(json.dumps(value, default=_refuse, allow_nan=False))


def _in_text(value: Any) -> str:
    return "" if value is None else as_text(_plain(value))


def _in_url(value: Any) -> str:
    if isinstance(value, Markup):
        return str(value)
    return MARK + quote(_in_text(value), safe="") + MARK


def _in_glob(value: Any) -> str:
    return str(value) if isinstance(value, Markup) else re.sub(r"[*?\[\]\\]", r"\\\g<0>", _in_text(value))


_TEXT, _URL, _GLOB = _Sandbox(_in_text), _Sandbox(_in_url), _Sandbox(_in_glob)
_URL.filters["urlencode"] = lambda value: Markup(do_urlencode(value)) if isinstance(value, dict) else value


def unavailable(why: str) -> object:
    """A value for a scope that is an error only if a template uses it."""
    return StrictUndefined(hint=why)


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def render(value: Any, scope: Scope, quoting: Quoting = Quoting.NONE) -> Any:
    """Render every template in `value`, the keys of maps included."""
    if isinstance(value, dict):
        return {as_text(render(key, scope)): render(item, scope) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, scope, quoting) for item in value]
    if not is_template(value):
        return value
    try:
        if WATCHER in scope and references(value).need_a_worker:
            return _render_watched(value, scope, quoting, scope[WATCHER])
        return _compile(value, quoting)(scope)
    except MissingField as missing:
        raise RenderError(f"the tenant has no field '{missing}'") from missing
    except Exception as error:  # An expression can raise anything.
        raise RenderError(f"{value.strip():.200}: {error}") from error


def render_condition(template: str, scope: Scope) -> bool:
    value = render(template, scope)
    text = _in_text(value).strip().lower()
    if text not in ("true", "yes", "1", "false", "no", "0", ""):
        raise RenderError(f"`when` gave {value!r}; it must give true/false, yes/no or 1/0")
    return text in ("true", "yes", "1")


def _render_watched(source: str, scope: Scope, quoting: Quoting, watcher: Watcher) -> Any:
    used = references(source)
    outputs = {path: derivation.output_at(path, scope.get("steps")) for path in used.outputs}
    held = {path: names for path, output in outputs.items() if (names := watcher.held_in(output)) is not None}
    if not (held or "secret" in used.fields):
        return _compile(source, quoting)(scope)
    recording = Recording(scope["secret"])
    try:
        template = _compile(source, quoting, frozenset(held))
        return template({**scope, "secret": recording.secret, derivation.RECORDING: recording})
    finally:  # An error's message may quote a value.
        given = [
            used.constants,
            *map(scope.get, ("tenant", "vars", "plan", "firing")),
            *map(outputs.get, held),
        ]
        if values := recording.derived(given):
            secrets = frozenset(recording.secrets).union(*held.values())
            watcher.learn(Derivation(frozenset(values), secrets, not (used.outputs or used.by_chance)))


@lru_cache(maxsize=4096)
def _compile(
    source: str, quoting: Quoting, secret_outputs: frozenset[OutputPath] | None = None
) -> Callable[[Scope], Any]:
    """With `secret_outputs`, even none, the template needs a Recording in its scope."""
    tree = _TEXT.parse("/" + source.strip().removeprefix("/") if quoting is Quoting.PATH else source)
    if secret_outputs is not None:
        tree = derivation.instrument(tree, secret_outputs)
    match tree.body:
        case [nodes.Output(nodes=[expression])] if not isinstance(expression, nodes.TemplateData):
            # Exactly one expression keeps its type, so it is assigned rather than printed.
            assign = nodes.Assign(nodes.Name("value", "store"), expression, lineno=1)
            typed = _TEXT.from_string(nodes.Template([assign], lineno=1))
            return lambda scope: _plain(vars(typed.make_module(dict(scope)))["value"])
    in_url = quoting in (Quoting.URL, Quoting.PATH)
    sandbox = _URL if in_url else _GLOB if quoting is Quoting.GLOB else _TEXT
    template = sandbox.from_string(tree.set_environment(sandbox))  # type: ignore[arg-type]

    def text(scope: Scope) -> str:
        if secret_outputs is None:
            return template.render(scope)
        recording: Recording = scope[derivation.RECORDING]
        return recording.join(template.generate(scope), partial(_spellings, quoting))

    return (lambda scope: assemble_url(text(scope))) if in_url else text


def _spellings(quoting: Quoting, piece: str) -> list[str]:
    """A piece of a quoted field as it is sent, and as a target reads it."""
    if quoting is Quoting.GLOB:
        return [piece, re.sub(r"\\(.)", r"\1", piece)]
    return [] if quoting is Quoting.NONE else [sent := piece.replace(MARK, ""), unquote(sent)]


@dataclass(frozen=True)
class References:
    """The names that a template reads, each with the fields that it spells out."""

    fields: Mapping[str, frozenset[str]]
    # Fields under a condition or a `default`, which may be missing on purpose.
    guarded: frozenset[str]
    # None stands for a name that an expression computes.
    secrets: frozenset[str | None]
    outputs: frozenset[OutputPath]
    constants: tuple[object, ...]
    # It may give another value each time.
    by_chance: bool

    @property
    def need_a_worker(self) -> bool:
        return "steps" in self.fields or "secret" in self.fields


@lru_cache(maxsize=4096)
def references(source: str) -> References:
    """Raises Jinja's TemplateSyntaxError for bad syntax or an unknown filter."""
    tree = _TEXT.parse(source)
    read = set(_fields_under(tree))
    guards = [
        node
        for node in tree.find_all((nodes.If, nodes.CondExpr, nodes.Test, nodes.Filter))
        if not isinstance(node, nodes.Filter) or node.name in ("default", "d")
    ]
    return References(
        {
            name: frozenset(field for owner, field in read if owner == name)
            for name in meta.find_undeclared_variables(tree)
        },
        frozenset(field for guard in guards for _, field in _fields_under(guard)),
        frozenset(_secrets_under(tree)),
        frozenset(derivation.output_paths(tree)),
        tuple(node.value for node in tree.find_all(nodes.Const)),
        "random" in source or "lipsum" in source,
    )


def _secrets_under(node: nodes.Node) -> Iterator[str | None]:
    match node:
        case nodes.Call(node=nodes.Name(name="secret"), args=[nodes.Const(value=str(name))]):
            yield name
        case nodes.Name(name="secret", ctx="load"):
            yield None
        case _:
            for child in node.iter_child_nodes():
                yield from _secrets_under(child)


def _fields_under(tree: nodes.Node) -> Iterator[tuple[str, str]]:
    for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
        match node:
            case nodes.Getattr(node=nodes.Name(name=name), attr=field) if not hasattr(dict, field):
                yield name, field
            case nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=str(field))):
                yield name, field
