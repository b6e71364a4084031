"""Evaluates JMESPath within limits of time and size. Text that spells a number compares as a number."""

import re
import time
from functools import cached_property, lru_cache
from typing import Annotated, Any

import jmespath
from jmespath.exceptions import JMESPathTypeError
from jmespath.visitor import TreeInterpreter
from pydantic import AfterValidator

from executor.domain import limits
from executor.domain.cells import Cell, boolean_in, is_number
from executor.domain.data import size_of
from executor.domain.search_numbers import as_numbers, equal, in_order, ordered
from executor.domain.values import SpeltNumber, as_text, snake_case

Node = Any

# These nodes take no time, and their result is no larger than their input.
_CHEAP = frozenset({"field", "index", "current", "identity", "literal", "expref"})
_PROJECTIONS = frozenset({"projection", "filter_projection", "value_projection"})
_NEED_A_COLLECTION = _PROJECTIONS | {"field", "index", "slice", "flatten"}
# These nodes can put one value into their result many times.
_GROWING = _PROJECTIONS | {"multi_select_list", "multi_select_dict", "function_expression"}
_FRACTION = re.compile(r"`\s*(-?(?:0|[1-9]\d{0,20})\.\d+)\s*`")
# The limits on time and on the result's size grow in proportion to the size of the data.
_BYTES_A_SECOND = limits.MIB
_COPIES = 2


class SearchError(ValueError):
    """An expression cannot be evaluated on this data."""


def check_expression(expression: str) -> str:
    if len(expression) > limits.EXPRESSION_LENGTH:
        raise ValueError(
            f"the expression is longer than the limit of {limits.EXPRESSION_LENGTH:,} characters"
        )
    if fault := _problem_in(expression):
        raise ValueError(fault)
    return expression


@lru_cache(maxsize=1024)
def _problem_in(expression: str) -> str | None:
    try:
        jmespath.compile(expression)
        search(expression, {})
    except RecursionError:
        return f"{expression!r} is nested too deeply"
    except SearchError as error:
        # The trial ran on an empty map. Real data may have the type that the function wants.
        return None if isinstance(error.__cause__, JMESPathTypeError) else str(error)
    except ValueError:
        hint = "a name with a dash needs quotes, as in \"config-version\"; text is 'ok', and a number `0.5`"
        return f"{expression!r} is not a JMESPath expression; {hint}"
    return None


def search(expression: str, data: object, *, strict: bool = False) -> Any:
    """Evaluates the expression, or raises SearchError.

    With `strict`, it is also an error to ask for a field or an item of data that is not a map or a list.
    """
    return _run(expression, data, _Interpreter(expression, data, strict))


def search_list(expression: str, data: object) -> tuple[Any, list[Any] | None]:
    """Returns the expression's result, and the first list that it filters or projects."""
    interpreter = _Selector(expression, data)
    return _run(expression, data, interpreter), interpreter.first_list


def _run(expression: str, data: object, interpreter: "_Interpreter") -> Any:
    try:
        return interpreter.visit(jmespath.compile(expression).parsed, data)
    except JMESPathTypeError as error:
        wanted = " or ".join(error.expected_types)
        fault = f"{error.function_name}() takes {wanted}, not {as_text(error.current_value)}"
        raise SearchError(f"{expression:.200}: {fault}") from error
    except (ValueError, TypeError, ArithmeticError) as error:
        raise SearchError(f"{expression:.200}: {error}") from error
    except RecursionError:
        raise SearchError(f"{expression:.200}: it is nested too deeply") from None


class _Interpreter(TreeInterpreter):
    def __init__(self, expression: str, data: object, strict: bool) -> None:
        super().__init__()
        self._data, self._began = data, time.thread_time()
        # The parser reads the literal `1.10` as 1.1, so its spelling is taken from the expression's text.
        self._spellings = {float(text): SpeltNumber(text) for text in _FRACTION.findall(expression)}
        self._refuses_indexing = strict and not isinstance(data, dict | list)
        # Sizes by `id(value)`. The value is kept too, so that Python does not reuse its id.
        self._sizes: dict[int, tuple[object, int]] = {}

    @cached_property
    def _data_size(self) -> int:
        return size_of(self._data)

    def visit(self, node: Node, value: Any) -> Any:
        kind = node["type"]
        if self._refuses_indexing and value is self._data and kind in _NEED_A_COLLECTION:
            raise ValueError("the answer is not a JSON map or list")
        result = getattr(self, f"visit_{kind}")(node, value)
        if kind not in _CHEAP:
            self._check_time()
            if kind in _GROWING:
                self._check_size(self._size(result))
        return result

    def visit_literal(self, node: Node, value: Any) -> Any:
        literal = node["value"]
        return self._spellings.get(literal, literal) if isinstance(literal, float) else literal

    def visit_comparator(self, node: Node, value: Any) -> Any:
        left, right = (self.visit(child, value) for child in node["children"])
        if node["value"] in ("eq", "ne"):
            return equal(left, right) == (node["value"] == "eq")
        # A literal in quotes may be a version, so a number beside it is compared as it is spelt.
        if any(child["type"] == "literal" and isinstance(child["value"], str) for child in node["children"]):
            left, right = (as_text(side) if is_number(side) else side for side in (left, right))
        return in_order(left, right, self.COMPARATOR_FUNC[node["value"]])

    def visit_function_expression(self, node: Node, value: Any) -> Any:
        name, arguments = node["value"], [self.visit(child, value) for child in node["children"]]
        result: Any = None
        match name, arguments:
            case "join", [str(separator), list(items)]:
                self._check_size(len(separator) * len(items))
            case "to_string", [SpeltNumber() as number]:
                result = number.text
            case "to_number", [SpeltNumber() as number]:
                result = float(number)
            case "max" | "min" | "sort", [list(items)]:
                result = ordered(name, items, items)
            case "max_by" | "min_by" | "sort_by", [list(items), key] if hasattr(key, "expression"):
                result = ordered(name[:-3], items, [self.visit(key.expression, item) for item in items])
        return self._call(name, as_numbers(name, arguments)) if result is None else result

    def _call(self, name: str, arguments: list[Any]) -> Any:
        try:
            return self._functions.call_function(name, arguments)  # type: ignore[attr-defined]
        except JMESPathTypeError:
            # A function of a missing value gives a missing value, not an error.
            if None in arguments:
                return None
            raise

    def _size(self, value: object) -> int:
        if not isinstance(value, dict | list):
            return 2 + (len(value) if isinstance(value, str) else 0)
        if id(value) not in self._sizes:
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            self._sizes[id(value)] = value, 2 + sum(map(self._size, parts))
        return self._sizes[id(value)][1]

    def _check_size(self, size: int) -> None:
        if size > limits.TEMPLATE_BYTES and size > _COPIES * self._data_size:
            raise ValueError(f"it gives more than the limit of {limits.TEMPLATE_BYTES // limits.MIB} MiB")

    def _check_time(self) -> None:
        over = time.thread_time() - self._began - limits.EXPRESSION_SECONDS
        if over > 0 and over > self._data_size / _BYTES_A_SECOND:
            raise ValueError(f"it takes longer than the limit of {limits.EXPRESSION_SECONDS}s")


class _Selector(_Interpreter):
    """Evaluates a tenant list's `select`, where a mistake would pick the wrong tenants.

    In plain JMESPath, `[?active]` would pick a tenant whose `active` is `0`, `"false"` or `no`.
    """

    def __init__(self, expression: str, data: object) -> None:
        super().__init__(expression, data, strict=False)
        self.first_list: list[Any] | None = None
        # The ids of the nodes that give a projection its input.
        self._bases: set[int] = set()

    def visit(self, node: Node, value: Any) -> Any:
        if self.first_list is None and node["type"] in _PROJECTIONS:
            self._bases.add(id(node["children"][0]))
        result = super().visit(node, value)
        if self.first_list is None and isinstance(result, list) and id(node) in self._bases:
            self.first_list = result
        return result

    def visit_field(self, node: Node, value: Any) -> Any:
        """Refuses a name in the wrong case: as null, it would make `[?status != 'gone']` pick everyone."""
        name = node["value"]
        if type(value) is dict and name not in value:
            for other in value:
                if snake_case(other) == snake_case(name):
                    raise ValueError(f"the field {name} is spelt {other}")
        return super().visit_field(node, value)

    def visit_comparator(self, node: Node, value: Any) -> Any:
        right = node["children"][1]
        if right["type"] == "field" and type(value) is dict and right["value"] not in value:
            raise ValueError(f"there is no field {right['value']}; write text in single quotes")
        return super().visit_comparator(node, value)

    def visit_not_expression(self, node: Node, value: Any) -> Any:
        return self._is_false(self.visit(node["children"][0], value))

    def _is_false(self, value: Any) -> bool:
        if isinstance(value, Cell):
            return not value
        if isinstance(value, str) and boolean_in(value) is False:
            if value.lower() != "false":
                raise ValueError(f"{value!r} may mean false; compare it with the value that you mean")
            return True
        return not value


Expression = Annotated[str, AfterValidator(check_expression)]
