"""The words of a command line. A template's value stays one word, and never becomes an option."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainValidator

from executor.domain.values import as_text
from executor.settings.commands import check_passable
from executor.templates.quoting import Quoting
from executor.templates.render import RenderError, Variables, is_template, render

_WORD = re.compile(r"""(?:\{\{.*?\}\}|\{%.*?%\}|"[^"]*"|'[^']*'|\S)+""")
_INSTEAD = "write it as `--name={{ … }}`, or pass it in `env`"
_NEVER_A_TEMPLATE = "the first word names the program, and is never a template"


class Filled(str):
    """Text that a template has given. It remembers the template, so that checks can tell it from a plan's."""

    template: str

    def __new__(cls, text: str, template: str) -> Self:
        filled = super().__new__(cls, text)
        filled.template = template
        return filled


def fill(written: Any, variables: Variables, quoting: Quoting) -> Any:
    """Renders a template as text. Anything else is left for its field's validator."""
    if not is_template(written):
        return written
    value = render(written, variables, quoting)
    if isinstance(value, list | dict):
        raise RenderError(f"{written} gives several values where one text is needed; add `| tojson`")
    return Filled("" if value is None else as_text(value), written)


def fill_word(written: Any, variables: Variables) -> Any:
    word = fill(written, variables, Quoting.NAME)
    if isinstance(word, Filled) and word.startswith("-") and not written.startswith("-"):
        raise RenderError(f"{written} begins with '-', so it would be read as an option; {_INSTEAD}")
    return word


def unfilled(written: Any) -> Any:
    """Lets each template stand for its own value, so that a plan can be checked before a worker has that."""
    if isinstance(written, list):
        return list(map(unfilled, written))
    if isinstance(written, dict):
        return {name: unfilled(value) for name, value in written.items()}
    return Filled(written, written) if is_template(written) else written


def _text(value: object) -> str:
    """Returns a word, or a variable's value, as text."""
    if value is None or isinstance(value, bool):
        raise ValueError(f"YAML reads this as {as_text(value)}, and loses its spelling; put it in quotes")
    if isinstance(value, list | dict):
        raise ValueError("must be text; put it in quotes if it has a template, a colon or brackets")
    return check_passable(as_text(value))


def _input(value: object) -> str:
    """Unlike a word, a program's input may contain NUL."""
    _text(value.replace("\0", "") if isinstance(value, str) else value)
    return as_text(value)


def _word(value: object) -> str:
    word = _text(value)
    if isinstance(word, Filled) and re.match(r"-[^=]*?\{[{%]", word.template):
        raise ValueError(f"a value would choose the option here; make it a word of its own, or {_INSTEAD}")
    return word


def _listed(given: object) -> object:
    """Refuses a line that is not split into words, and shows how to write it."""
    first = given[0] if isinstance(given, list) and given else given
    if isinstance(first, Filled):
        raise ValueError(_NEVER_A_TEMPLATE if first is not given else _as_a_list(first.template))
    if isinstance(given, str) or (given == [first] and isinstance(first, str) and _is_a_line(first)):
        raise ValueError(_as_a_list(str(first)))
    if isinstance(first, str) and not first.strip():
        raise ValueError("the first word names the program, and must not be empty")
    return given


def _is_a_line(word: str) -> bool:
    """A path may have a space in it."""
    return len(word.split()) > 1 and "/" not in word.split()[0]


def _as_a_list(line: str) -> str:
    if line.lstrip().startswith(("{{", "{%")):
        return f"must be a list of words; {_NEVER_A_TEMPLATE}"
    words = [re.sub(r"""^(["'])(.*)\1$""", r"\2", word) for word in _WORD.findall(line[:1000])]
    if {"|", "&&", "||", ";", ">", ">>", "<"}.intersection(words):
        return "must be a list of words; no shell reads it, so for a pipe or the like use [sh, -c, SCRIPT]"
    spelt = (word if re.fullmatch(r"[A-Za-z./-][\w./=-]*", word) else json.dumps(word) for word in words)
    return f"must be a list of words, because no shell splits it; write [{', '.join(spelt)}]"


Value = Annotated[str, PlainValidator(_text, json_schema_input_type=str | float)]
Words = Annotated[
    list[Annotated[str, PlainValidator(_word, json_schema_input_type=str | float)]],
    Field(min_length=1),
    BeforeValidator(_listed, json_schema_input_type=Annotated[list[str | float], Field(min_length=1)]),
]
Input = Annotated[str, PlainValidator(_input, json_schema_input_type=str | float)]
