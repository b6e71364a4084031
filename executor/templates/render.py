"""Renders Jinja in a sandbox. Only a plan's own text is a template: a result is never rendered again."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes

from executor.domain import limits
from executor.domain.cells import boolean_in
from executor.domain.values import as_text
from executor.templates import derivation
from executor.templates.budget import budget, one_budget
from executor.templates.derivation import Derivation, OutputPath, Recording, Watcher
from executor.templates.fallbacks import BOX, Fallbacks, boxed
from executor.templates.filters import in_text, plain
from executor.templates.names import FILLED, RequireValues, filled
from executor.templates.quoting import QUOTE, QuoteValues, Quoting, SplitLiterals, assemble, quoted, spellings
from executor.templates.sandbox import Meter, MissingField, Sandbox

Variables = Mapping[str, Any]
# The variable that may have a Watcher. No template can spell it.
WATCHER = "#watcher"

_SANDBOX = Sandbox()
_SANDBOX.filters[derivation.RECORD] = derivation.record
_SANDBOX.add(FILLED, filled)
_SANDBOX.add(BOX, boxed)
_SANDBOX.add(QUOTE, quoted)


class RenderError(Exception):
    """A template gave no value."""


def unavailable(why: str) -> object:
    """Returns a value for a variable that is an error only if a template uses it."""
    return StrictUndefined(hint=why)


def is_template(value: object) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def verbatim(text: str) -> str:
    """Returns a template that gives exactly this text."""
    if not is_template(text):
        return text
    return "{% raw %}" + text.replace("{%", "{{% endraw %}{% raw %}%") + "{% endraw %}"


def render(value: Any, variables: Variables, quoting: Quoting = Quoting.NONE) -> Any:
    """Renders every template in `value`, including the keys of maps."""
    if not (isinstance(value, dict | list) or is_template(value)):
        return value
    with one_budget():
        if isinstance(value, dict):
            return {
                as_text(render(key, variables, Quoting.NAME)): render(item, variables, quoting)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [render(item, variables, quoting) for item in value]
        try:
            if WATCHER in variables and references(value).need_a_worker:
                return _render_watched(value, variables, quoting, variables[WATCHER])
            return _compile(value, quoting)(variables)
        except MissingField as missing:
            raise RenderError(f"the tenant has no field '{missing}'") from missing
        except Exception as error:  # An expression can raise anything.
            raise RenderError(f"{value.strip():.200}: {error}") from error


def render_condition(template: str, variables: Variables) -> bool:
    value = render(template, variables)
    if (truth := boolean_in(in_text(value).strip() or "false")) is None:
        raise RenderError(f"`when` gave {value!r}; it must give true/false, yes/no or 1/0")
    return truth


def _render_watched(source: str, variables: Variables, quoting: Quoting, watcher: Watcher) -> Any:
    used = references(source)
    outputs = {path: derivation.output_at(path, variables.get("steps")) for path in used.outputs}
    held = {path: names for path, output in outputs.items() if (names := watcher.held_in(output)) is not None}
    if not (held or "secret" in used.fields):
        return _compile(source, quoting)(variables)
    recording = Recording(variables["secret"])
    try:
        template = _compile(source, quoting, frozenset(held))
        return template({**variables, "secret": recording.secret, derivation.RECORDING: recording})
    finally:  # An error's message may quote a value.
        given = [
            used.constants,
            *map(variables.get, ("tenant", "vars", "plan", "firing")),
            *map(outputs.get, held),
        ]
        if values := recording.derived(given):
            secrets = frozenset(recording.secrets).union(*held.values())
            watcher.learn(Derivation(frozenset(values), secrets, not (used.outputs or used.by_chance)))


@lru_cache(maxsize=4096)
def _compile(
    source: str, quoting: Quoting, secret_outputs: frozenset[OutputPath] | None = None
) -> Callable[[Variables], Any]:
    """Compiles a template. If `secret_outputs` is given, even empty, its variables must have a Recording."""
    tree = _SANDBOX.parse("/" + source.strip().removeprefix("/") if quoting is Quoting.PATH else source)
    if quoting.is_of_body:
        tree = SplitLiterals().visit(tree)
    if secret_outputs is not None:
        tree = derivation.instrument(tree, secret_outputs)
    if quoting.needs_values:
        tree = RequireValues().visit(tree)
    tree = Fallbacks(quoting.needs_values).visit(tree)
    match tree.body:
        case [nodes.Output(nodes=[expression])] if not (
            isinstance(expression, nodes.TemplateData) or quoting.is_of_query
        ):
            # A template that is a single expression keeps its type, so it is assigned rather than printed.
            assign = nodes.Assign(nodes.Name("value", "store"), expression)
            typed = _SANDBOX.from_string(_metered(nodes.Template([assign])))
            return _timed(
                lambda variables: plain(budget().print(vars(typed.make_module(dict(variables)))["value"]))
            )
    if quoting not in (Quoting.NONE, Quoting.NAME):
        tree = QuoteValues(quoting).visit(tree)
    template = _SANDBOX.from_string(_metered(tree))

    def text(variables: Variables) -> str:
        if secret_outputs is None:
            return template.render(variables)
        recording: Recording = variables[derivation.RECORDING]
        return recording.join(template.generate(variables), partial(spellings, quoting))

    return _timed(lambda variables: assemble(quoting, text(variables)))


def _timed(template: Callable[[Variables], Any]) -> Callable[[Variables], Any]:
    return lambda variables: budget().run(partial(template, variables))


def _metered(tree: nodes.Template) -> nodes.Template:
    metered: nodes.Template = Meter().visit(tree).set_lineno(1).set_environment(_SANDBOX)
    return metered


@dataclass(frozen=True)
class References:
    """What a template reads. `fields` has each variable, with the fields of it that the template names."""

    fields: Mapping[str, frozenset[str]]
    # Fields under a condition or a `default`, which may be missing on purpose.
    guarded: frozenset[str]
    # The names of the secrets that it reads. None means a name that an expression computes.
    secrets: frozenset[str | None]
    outputs: frozenset[OutputPath]
    constants: tuple[object, ...]
    # Whether it may give a different value each time.
    by_chance: bool
    # The tenant's fields on which its value depends. None if it may read any.
    tenant_fields: frozenset[str] | None
    # Whether it only prints variables' fields, as in `cfg:{{ tenant.id }}`.
    simple: bool

    @property
    def need_a_worker(self) -> bool:
        return "steps" in self.fields or "secret" in self.fields


@lru_cache(maxsize=4096)
def references(source: str) -> References:
    """Finds what a template reads. Raises TemplateSyntaxError for bad syntax or an unknown filter."""
    if next(islice(_SANDBOX.lex(source), limits.TEMPLATE_TOKENS, None), None):
        raise TemplateSyntaxError(f"it has more than the limit of {limits.TEMPLATE_TOKENS:,} tokens", 1)
    tree = _SANDBOX.parse(source)
    undeclared = meta.find_undeclared_variables(_metered(_SANDBOX.parse(source)))
    read = list(_fields_under(tree))
    of_tenant = [field for owner, field in read if owner == "tenant"]
    whole_tenant = len(of_tenant) < sum(name.name == "tenant" for name in tree.find_all(nodes.Name))
    guards = [
        node
        for node in tree.find_all((nodes.If, nodes.CondExpr, nodes.Or, nodes.Test, nodes.Filter))
        if not isinstance(node, nodes.Filter) or node.name in ("default", "d")
    ]
    return References(
        {name: frozenset(field for owner, field in read if owner == name) for name in undeclared},
        frozenset(field for guard in guards for _, field in _fields_under(guard)),
        frozenset(_secrets_under(tree)),
        frozenset(derivation.output_paths(tree)),
        tuple(node.value for node in tree.find_all(nodes.Const)),
        _is_by_chance(tree),
        None if whole_tenant else frozenset(of_tenant),
        all(map(_is_simple, tree.body)),
    )


def _is_by_chance(tree: nodes.Template) -> bool:
    """A filter's name may also be a string, as in `map("random")`."""
    names = {getattr(node, "name", None) for node in tree.find_all((nodes.Filter, nodes.Name))}
    return bool(names & {"random", "lipsum"}) or any(
        node.value == "random" for node in tree.find_all(nodes.Const)
    )


def _is_simple(node: nodes.Node) -> bool:
    match node:
        case nodes.Output(nodes=parts):
            return all(map(_is_simple, parts))
        case nodes.Getattr(node=nodes.Name(), attr=field):
            return not hasattr(dict, field)
    return isinstance(node, nodes.TemplateData)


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
