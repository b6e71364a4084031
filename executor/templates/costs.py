"""Estimates the cost in bytes of filters, methods and operators that can cost far more than their input.

A call cannot be stopped half-way, so these are checked before they run. All others are measured afterwards.
"""

import codecs
import re
from collections.abc import Sequence, Sized
from string import Formatter
from typing import Any

from executor.domain.cells import Cell
from executor.domain.data import size_of
from executor.templates.budget import BUILT_BYTES

_PERCENT_FIELD = re.compile(r"%(?:%|(?:\([^()]*\))?([-+ #.*(\d]*))")
_UNKNOWN = BUILT_BYTES + 1
# The cost of visiting one item of a list, or one character of a text that is used as a list.
_ITEM = 256


def cost_of_call(name: str, subject: Any, arguments: Sequence[Any]) -> int:
    """Estimates a filter or method. `subject` is the value that it is applied to."""
    match name:
        case "center" | "ljust" | "rjust" | "zfill" | "to_bytes":
            return _widest(arguments) * 4
        case "batch" | "slice":
            return (_widest(arguments) + _length(subject)) * _ITEM
        case "list" | "sort" | "dictsort" | "groupby" | "unique" | "min" | "max":
            return _length(subject) * (_ITEM + _longest(arguments))
        case "map" | "selectattr" | "rejectattr":
            return _length(subject) * _longest([value for value in arguments if isinstance(value, str)])
        case "round":
            return _widest(arguments) ** 2
        case "lipsum":
            return (_widest(arguments) + 100) ** 2 * _ITEM
        case "tojson":
            return size_of([subject], BUILT_BYTES, max(_widest(arguments), _longest(arguments)))
        case "indent":
            return len(str(subject).splitlines()) * max(_widest(arguments), _longest(arguments))
        case "expandtabs":
            return _length(subject) * _widest(arguments)
        case "replace":
            return _replacements(subject, arguments) * _longest(arguments)
        case "join":
            return _length(subject) * (_longest(arguments) + _ITEM // 2)
        case "translate":
            return _length(subject) * _longest(arguments)
        case "format":
            text = subject.decode("latin-1") if isinstance(subject, bytes) else str(subject)
            specs = _PERCENT_FIELD.findall(text)
            # After `*` the width is an argument, and after `(` it follows a key that cannot be parsed here.
            return _UNKNOWN if {"*", "("} & set("".join(specs)) else _formatting(specs, arguments)
        # The remaining cases take time in proportion to the product of two lengths.
        case "strip" | "lstrip" | "rstrip" | "trim" | "rfind" | "rindex" | "rsplit" | "rpartition":
            return _length(subject) * _longest(arguments) // 16
        case "wordwrap":
            return size_of(subject) * (size_of(subject) // 256 + _longest(arguments))
        case "sum" if any(isinstance(start, list | tuple) for start in arguments):
            return _length(subject) * (size_of(subject) + _longest(arguments)) // 8
        case "sum":
            return _length(subject) * _longest(arguments)
        case "dict" | "fromkeys":
            return max(map(_length, arguments), default=0) ** 2 // 4 if _are_pairs(arguments) else 0
        case "urlize" | "striptags" | "pprint":
            return size_of(subject) * (size_of(subject) + _longest(arguments))
        case "encode" | "decode" if any(map(_is_punycode, arguments)):
            return _length(subject) ** 2 * 8
    return 0


def cost_of_method(name: str, subject: Any, arguments: Sequence[Any]) -> int:
    """Estimates a method. A text's `join` and `format` differ from the filters of the same names."""
    if name == "join" and arguments:
        return cost_of_call(name, arguments[0], [subject])
    if name in ("format", "format_map") and isinstance(subject, str):
        specs = [spec or "" for _, field, spec, _ in Formatter().parse(subject) if field is not None]
        return _UNKNOWN if "{" in "".join(specs) else _formatting(specs, arguments)
    return cost_of_call(name, subject, arguments)


def cost_of_operator(operator: str, left: Any, right: Any) -> int:
    match operator, left, right:
        case "**", int(), int():
            return _UNKNOWN if right > 256 or abs(left) > 2**64 else 0
        case ("*", int(times), Sized() as items) | ("*", Sized() as items, int(times)):
            return times * size_of(items) * 4
        case "%", str() | bytes(), _:
            return cost_of_call("format", left, [right])
    return 0


def _widest(arguments: Sequence[Any]) -> int:
    numbers = (value.number if isinstance(value, Cell) else value for value in arguments)
    return max((abs(number) for number in numbers if isinstance(number, int)), default=0)


def _longest(arguments: Sequence[Any]) -> int:
    return max((size_of(value, BUILT_BYTES) for value in arguments), default=0)


def _length(value: object) -> int:
    return len(value) if isinstance(value, Sized) else 0


def _replacements(subject: Any, arguments: Sequence[Any]) -> int:
    """Bounds how often `replace` matches. Named arguments come in any order, so any may be the old text."""
    if isinstance(subject, bytes):
        return len(subject) + 1
    return max((str(subject).count(str(value)) for value in arguments), default=0)


def _are_pairs(arguments: Sequence[Any]) -> bool:
    return not all(isinstance(value, dict | str) for value in arguments)


def _formatting(specs: Sequence[str], arguments: Sequence[Any]) -> int:
    widths = (int(digits.lstrip("0")[:12] or 0) for spec in specs for digits in re.findall(r"\d+", spec))
    return len(specs) * _longest(arguments) + sum(widths) * 4


def _is_punycode(name: object) -> bool:
    try:
        return isinstance(name, str) and codecs.lookup(name).name in ("punycode", "idna")
    except (LookupError, ValueError):
        return False
