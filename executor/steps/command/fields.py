"""The fields of a `command` step, and all that can be checked before its program runs."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from executor.domain import limits
from executor.domain.model import Flaw, invalid_fields
from executor.domain.spec import StepSpec
from executor.domain.values import Count, Duration, PositiveDuration, as_list, nearest, snake_case
from executor.settings.commands import check_variable
from executor.steps.base import Deferred, needless_undo
from executor.steps.command.scripts import runs_its_stdin, splice_in
from executor.steps.command.words import Filled, Input, Value, Words, fill, fill_word, unfilled
from executor.steps.sizes import check_size
from executor.steps.targets import Targets, TargetStep
from executor.templates.quoting import Quoting
from executor.templates.render import Variables

DEFAULT_GRACE = 30
# What is checked in these fields depends on where their templates are, not on what those give.
_CHECKED_AS_WRITTEN = ("run", "undo", "env", "stdin", "read_only")
_ONLY_NAMED = "only a plan that is submitted locally to the private Redis may run any program"


def _plain_boolean(value: object) -> object:
    """A step's effect must be known without rendering it."""
    if not isinstance(value, bool):
        raise ValueError("must be true or false, and is never a template")
    return value


def _plain_map(value: object) -> object:
    if not isinstance(value, dict):
        raise ValueError("must be a map, as in {NAME: VALUE}; only its values may be templates")
    return value


_Code = Annotated[Count, Field(le=255)]
_Codes = Annotated[list[_Code], BeforeValidator(as_list, json_schema_input_type=list[int] | int)]
_Variables = Annotated[
    dict[Annotated[str, AfterValidator(check_variable)], Value],
    BeforeValidator(_plain_map, json_schema_input_type=dict[str, str | float]),
]


class CommandFields(TargetStep):
    # An empty value would turn `/data/{{ tenant.folder }}` into all the data, and a schema into the default.
    name_fields = frozenset({"run", "undo", "env"})
    public_fields = frozenset({"run", "undo", "timeout", "grace"})
    credential_fields = frozenset({"env", "stdin"})
    refusing_fields = frozenset({"run", "undo"})

    line: Words = Field(alias="run")
    undo_line: Words | None = Field(default=None, alias="undo")
    env: _Variables = Field(default_factory=dict)
    stdin: Input = ""
    timeout: PositiveDuration | None = None
    grace: Duration = DEFAULT_GRACE
    ok_codes: Annotated[_Codes, Field(min_length=1)] = Field(default_factory=lambda: [0])
    retry_codes: _Codes = Field(default_factory=list)
    idempotent: bool = False
    read_only: Annotated[bool, BeforeValidator(_plain_boolean, json_schema_input_type=bool)] = False

    @classmethod
    def from_fields(cls, fields: StepSpec, resources: object) -> Self:
        def checkable(key: str, value: Any) -> Any:
            as_written = isinstance(value, Deferred) and snake_case(key) in _CHECKED_AS_WRITTEN
            return unfilled(value.written) if as_written else value

        return super().from_fields({key: checkable(key, value) for key, value in fields.items()}, resources)

    @classmethod
    def render_field(cls, key: str, spec: StepSpec, variables: Variables) -> Any:
        written = spec[key]
        match snake_case(key), written:
            case "run" | "undo", list():
                return [fill_word(word, variables) for word in written]
            case "env", dict():
                return {name: fill(value, variables, Quoting.NAME) for name, value in written.items()}
            case "stdin", _:
                return fill(written, variables, Quoting.NONE)
            case field, _ if field in _CHECKED_AS_WRITTEN:
                return unfilled(written)
        return super().render_field(key, spec, variables)

    @classmethod
    def flaw_in_rollback(cls, spec: StepSpec) -> Flaw | None:
        return needless_undo(spec)

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        check_size("`stdin`", limits.VALUE_BYTES, self.stdin)
        flaws = list(self._flaws_in("run", self.line, info.context))
        if self.undo_line:
            flaws += self._flaws_in("undo", self.undo_line, info.context)
            if self.read_only:
                flaws.append((("undo",), "a `read_only` command has nothing to undo"))
        codes = (self.ok_codes, self.retry_codes)
        if not any(isinstance(own, Deferred) for own in codes) and (both := {*codes[0]} & {*codes[1]}):
            flaws.append((("retry_codes",), f"{min(both)} is in `ok_codes` too"))
        if flaws:
            raise invalid_fields(list(dict.fromkeys(flaws)))
        return self

    def _flaws_in(self, field: str, line: list[str], targets: Targets | None) -> Iterator[Flaw]:
        name = line[0]
        if targets and (command := targets.commands.get(name)):
            whole = [*command.run, *line[1:]]
            for variable in sorted(self.env.keys() - command.env):
                refusal = f"`env` under [commands.{name}] in the settings does not list it"
                yield ("env", variable), f"{refusal}; {nearest(variable, command.env)}"
        elif targets is None or targets.any_program:
            whole = line
        else:
            # Only the workers know what the name stands for, so it is not taken to be the program.
            whole = ["", *line]
            try:
                if "/" in name:
                    raise ValueError("must be a name under [commands] in the workers' settings")
                targets.check_name("command", name)
            except ValueError as error:
                yield (field, 0), f"{error} ({_ONLY_NAMED})"
        if splice := splice_in(whole):
            yield (field,), splice
        if field == "run" and isinstance(self.stdin, Filled) and (program := runs_its_stdin(whole)):
            yield ("stdin",), f"{program} would run a template's value as code; pass the value in `env`"
