"""The Jinja environment: what a template may read, and what each operation costs it."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any

from jinja2 import StrictUndefined, TemplateRuntimeError, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from executor.domain.cells import Cell, Column, looks_typed, operands, typed
from executor.domain.values import nearest, snake_case
from executor.templates.budget import budget
from executor.templates.costs import cost_of_call, cost_of_method, cost_of_operator
from executor.templates.filters import FILTERS, TESTS, in_text


class MissingField(TemplateRuntimeError):
    """A template needs a field that this tenant lacks."""


class TenantFields(dict[str, Any]):
    """The `tenant` variable. It has its own type so that a missing field gets its own error."""

    def __init__(self, tenant: Mapping[str, Any], columns: Mapping[str, Column] | None = None) -> None:
        """A plan of format 1 has no `columns`. Its cells stay text, as they were when it began."""
        super().__init__(tenant)
        self._columns = columns

    def spelling(self, name: str) -> str:
        """Returns a field's stored name. A file's `baseUrl` is stored as `base_url`, and both names work."""
        return snake_case(name) if name not in self and snake_case(name) in self else name

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return value if self._columns is None else typed(value, self._columns.get(name))

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


class _Missing(StrictUndefined):
    """A missing value whose fields are missing too, so that `a.b.c | default(1)` works without an `a`."""

    __slots__ = ()


class _Namespace(Namespace):
    def __repr__(self) -> str:
        """Omits the contents, because namespaces that contain each other would print without limit."""
        return "<Namespace>"


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(ImmutableSandboxedEnvironment.default_binop_table)

    def __init__(self) -> None:
        # The optimiser is off, because it would evaluate constant expressions outside the budget.
        super().__init__(undefined=_Missing, finalize=in_text, keep_trailing_newline=True, optimized=False)
        self.globals["namespace"] = _Namespace
        self.tests.update(TESTS)
        self.filters = {name: _metered(name, apply) for name, apply in (self.filters | FILTERS).items()}
        self.add("#build", lambda value: budget().build(value))
        self.add("#print", lambda value: budget().print(value))
        self.add("#iteration", lambda value: budget().count_iteration(value))

    def add(self, name: str, apply: Callable[..., Any]) -> None:
        """Adds an internal filter.

        No template can spell its name, and Jinja never runs it while compiling.
        """
        self.filters[name] = pass_context(lambda context, *arguments: apply(*arguments))

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A field named `items` or `values` is data, not the method of that name.
        if isinstance(obj, dict) and (attribute in obj or not hasattr(dict, attribute)):
            return self.getitem(obj, attribute)
        if isinstance(obj, _Missing):
            return obj
        return super().getattr(str(obj) if isinstance(obj, Cell) else obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, _Missing):
            return obj
        if isinstance(obj, TenantFields) and isinstance(argument, str):
            argument = obj.spelling(argument)
        if isinstance(obj, dict) and isinstance(argument, str) and argument not in obj:
            if isinstance(obj, TenantFields):
                return self.undefined(hint=str(argument), exc=MissingField)
            return self.undefined(hint=f"there is no '{argument}'; {nearest(argument, obj)}")
        value: Any = super().getitem(obj, argument)
        is_text = type(value) is str and not isinstance(obj, TenantFields)
        return Cell(value) if is_text and looks_typed(value) else value

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        # `'%s' % cell` prints the cell as it was typed.
        if not (operator == "%" and type(left) is str):
            left, right = operands(left, right, adding=operator == "+")
        budget().expect(cost_of_operator(operator, left, right))
        return budget().build(super().call_binop(context, operator, left, right))

    def call_test(self, *arguments: Any, **named: Any) -> Any:
        return budget().tick(super().call_test(*arguments, **named))

    def make_globals(self, d: object) -> dict[str, Any]:
        """Returns a plain dict, because Jinja's ChainMap would take half the time of a short rendering."""
        return dict(self.globals)

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        if inspect.isroutine(function) or inspect.isclass(function):
            # The sandbox wraps `str.format`, and the estimate needs the real method.
            own = inspect.unwrap(function)
            name = "lipsum" if own is self.globals["lipsum"] else own.__name__
            given = [*arguments, *(value for key, value in named.items() if key not in _JINJAS_OWN)]
            budget().expect(cost_of_method(name, getattr(own, "__self__", None), given))
        return budget().build(super().call(context, function, *arguments, **named))


_KEEP_MEANING = ("trim", "upper", "lower")
# Jinja passes these to each call in a loop or a block.
_JINJAS_OWN = ("_loop_vars", "_block_vars")


def _metered(name: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    # Some filters get Jinja's environment or context first.
    at = int(hasattr(apply, "jinja_pass_arg"))

    @wraps(apply)
    def metered(*arguments: Any, **named: Any) -> Any:
        own, subject = budget(), arguments[at]
        own.expect(cost_of_call(name, subject, [*arguments[at + 1 :], *named.values()]))
        result = apply(*arguments, **named)
        if isinstance(result, Iterator):
            result = list(map(own.tick, result))
        if name in _KEEP_MEANING and isinstance(subject, Cell):
            result = Cell(result, subject.column)
        return result if result is subject else own.build(result)

    return metered


def apply_filter(name: str, node: nodes.Node, *arguments: object) -> nodes.Filter:
    return nodes.Filter(node, name, [nodes.Const(value) for value in arguments], [], None, None)


class Meter(NodeTransformer):
    """Makes a template's own syntax draw on the budget, as its filters and calls do."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> Any:
        self.generic_visit(node)
        match node:
            case nodes.Output():
                node.nodes = [apply_filter("#print", part) for part in node.nodes]
            case nodes.For():
                node.body.insert(0, nodes.ExprStmt(apply_filter("#iteration", nodes.Const(None))))
                node.test = node.test and apply_filter("#iteration", node.test)
            case nodes.Concat():
                node.nodes = [apply_filter("#build", part) for part in node.nodes]
                return apply_filter("#build", node)
            case nodes.Tuple(ctx="load") | nodes.List() | nodes.Dict() | nodes.Compare() | nodes.Test():
                return apply_filter("#build", node)
            case nodes.Getitem(arg=nodes.Slice()):
                return apply_filter("#build", node)
        return node
