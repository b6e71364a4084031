"""Finds where a command line would run a template's value as code.

Only well-known programs can be judged. What a script does with its own arguments is its author's affair.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from executor.steps.command.words import Filled

Line = Sequence[str]

_STDIN = ("-", "/dev/stdin", "/dev/fd/0")
_NOTHING = "(?!)"
_AS_DATA = 'pass it in `env` or as a later argument, as in [sh, -c, \'echo "$1"\', sh, "{{ tenant.id }}"]'


@dataclass(frozen=True)
class _Syntax:
    """How a program reads its arguments. The fields of text are patterns."""

    names: str
    # The options whose value is code.
    code: str = _NOTHING
    # The other options whose value is the next word.
    valued: str = _NOTHING
    # For a wrapper: how many operands come before the program that it runs.
    operands: int = 0


# A shell's -c takes no value. It makes code of the first operand, which is otherwise a file.
_SHELL = _Syntax(r"(r?ba|da|a|z|[mo]?k|t?c|fi|ya)?sh", "--command", r"[-+][a-zA-Z]*[oO]|--rcfile|--init-file")
_PYTHON = _Syntax(r"i?python|pypy", r"-[bBdEiIOPqRsSuvx]*[cm].*", r"-[a-zA-Z]*[WX]")
# Each runs the code in an option, or else its first operand, or else its standard input.
_INTERPRETERS = (
    _SHELL,
    _PYTHON,
    _Syntax("perl", r"-[\dalnpsStTwW]*[eE].*", "-I"),
    _Syntax("ruby", r"-[adlnpsvw]*e.*", "-[ICEr]"),
    _Syntax(
        "node|nodejs|bun", "-e|-p|-pe|--eval|--print", "-r|-C|--(require|import|loader|input-type|env-file)"
    ),
    _Syntax("php", "-[rBRE].*", "-[cdz]"),
    _Syntax("lua|luajit|Rscript|osascript", "-e.*", "-l"),
    _Syntax("[gmn]?awk", "-[ef].*|--source|--file", "-[vF]"),
    _Syntax("sed", "-[nrEsuz]*[ef].*|--expression|--file"),
)
# Each takes code in an option anywhere on its line, or else on its standard input.
_CONSOLES = (
    _Syntax("su|runuser|script", "-[a-z]*c|-c.+|--(session-)?command"),
    _Syntax("psql", "-[a-zA-Z]*c|-c.+|--command"),
    _Syntax("mysql|mariadb", "-[a-zA-Z]*e|-e.+|--execute|--init-command"),
    _Syntax("mongosh", "--eval"),
)
_DJANGO = _Syntax(r"manage\.py|django-admin|django", "-c|--command")
_SSH = _Syntax("ssh|autossh", "-[a-zA-Z]*o", "-[a-zA-Z46]*[BbcDEeFIiJLlMmOPpQRSWw]")
# Each joins its arguments into one script.
_JOINERS = _Syntax("watch|eval|parallel")
_POWERSHELL = _Syntax("pwsh|powershell", "(?i)--?(c|com[a-z]*|e|ec|enc[a-z]*)")
# Each runs the program that is named after its own options.
_WRAPPERS = (
    _Syntax("env", "-[iv0]*S.*|--split-string", "-[uCa]|--unset|--chdir"),
    _Syntax("sudo|doas", valued="-[a-zA-Z]*[ughpCDRTUrt]|--(user|group|host|prompt|chdir)"),
    _Syntax("timeout", valued="-[sk]|--signal|--kill-after", operands=1),
    _Syntax("flock", "-c|--command", "-[wE]|--timeout|--wait", operands=1),
    _Syntax("chroot|gosu|su-exec|taskset", operands=1),
    _Syntax("nice|ionice|stdbuf", valued="-[ncioe]|--adjustment"),
    _Syntax("xargs", valued="-[adEILnPs]"),
    _Syntax("nohup|setsid|time|busybox|exec"),
)


@dataclass(frozen=True)
class _Code:
    """What a program runs as code."""

    program: str
    words: Line = ()
    from_stdin: bool = False


def splice_in(line: Line) -> str | None:
    """Returns a message if a template's value is in a word that is run as code."""
    for code in _code_in(line):
        if filled := next((word for word in code.words if isinstance(word, Filled)), None):
            remote = re.fullmatch(_SSH.names, code.program)
            instead = "send it on `stdin` to a fixed remote command" if remote else _AS_DATA
            return f"{code.program} would run the value in {filled.template!r:.80} as code; {instead}"
    return None


def runs_its_stdin(line: Line) -> str | None:
    """Returns the name of a program on the line that runs its standard input as code."""
    return next((code.program for code in _code_in(line) if code.from_stdin), None)


def script_file(line: Line) -> str | None:
    """Returns the file that the line's first word interprets, as in `python migrate.py`."""
    if not (syntax := _syntax_of(line[0], _INTERPRETERS)):
        return None
    code, options, operands = _parse(syntax, line[1:])
    return operands[0] if operands and not code and not _has_flag(options, "c") else None


def _code_in(line: Line) -> Iterator[_Code]:
    """Looks at every word, because any program may run the rest of its line, as `docker exec` does."""
    # The position of the program that is certain to run: the first word, or what a wrapper there runs.
    program_at = 0
    for at, word in enumerate(line):
        name, rest = _name_of(word), line[at + 1 :]
        if _names_a_script(line, at):
            continue
        if syntax := _syntax_of(word, _WRAPPERS):
            code, options, operands = _parse(syntax, rest)
            wrapped = _without_assignments(operands[syntax.operands :])
            yield _Code(name, code + _code_options(syntax, wrapped[:2]))
            if name in ("sudo", "doas") and _has_flag(options, "[si]", "--shell", "--login"):
                yield _Code(name, wrapped, from_stdin=not wrapped)
            yield from _code_in_scripts(code)
            if at == program_at:
                program_at = len(line) - len(wrapped)
                yield _Code(name, wrapped[:1])
        elif syntax := _syntax_of(word, _INTERPRETERS):
            yield from _code_of_interpreter(syntax, name, rest, certain=at == program_at)
        elif syntax := _syntax_of(word, _CONSOLES):
            code = _code_options(syntax, rest)
            yield _Code(name, code, from_stdin=not code and _reads_no_file(rest))
        elif _syntax_of(word, [_DJANGO]) and {"shell", "dbshell"}.intersection(rest[:1]):
            code = _code_options(_DJANGO, rest)
            yield _Code(f"{name} {rest[0]}", code, from_stdin=not code)
        elif _syntax_of(word, [_SSH]):
            yield from _code_of_ssh(name, rest)
        elif _syntax_of(word, [_POWERSHELL]):
            start = next((n for n, word in enumerate(rest) if _matches(_POWERSHELL.code, word)), len(rest))
            yield _Code(name, rest[start:], from_stdin=not rest or rest[-1] in _STDIN)
        elif at == program_at and _syntax_of(word, [_JOINERS]):
            yield _Code(name, rest)


def _names_a_script(line: Line, at: int) -> bool:
    """Finds the second `sh` in `sh -c SCRIPT sh`, which is only the script's $0."""
    if not _syntax_of(line[at], [_SHELL]):
        return False
    shells = (
        _parse(_SHELL, line[before + 1 : at]) for before in range(at) if _syntax_of(line[before], [_SHELL])
    )
    return any(_has_flag(options, "c") and len(operands) == 1 for _, options, operands in shells)


def _code_of_interpreter(syntax: _Syntax, name: str, arguments: Line, *, certain: bool) -> Iterator[_Code]:
    code, options, operands = _parse(syntax, arguments)
    if syntax is _SHELL and _has_flag(options, "c"):
        code += operands[:1]
        yield from _code_in_scripts(code)
    if code:
        yield _Code(name, code)
    elif not operands or operands[0] in _STDIN or (syntax is _SHELL and _has_flag(options, "s")):
        yield _Code(name, from_stdin=True)
    # Elsewhere the name may be an ordinary word, as in `kubectl drain node NAME`.
    elif certain or name.endswith(("awk", "sed")):
        yield _Code(name, operands[:1])


def _code_of_ssh(name: str, arguments: Line) -> Iterator[_Code]:
    """ssh takes options on both sides of the host, and gives the remaining words to a shell there."""
    before, _, operands = _parse(_SSH, arguments)
    after, _, remote = _parse(_SSH, operands[1:])
    commands = [
        option for option in (*before, *after) if _matches(r"(?i)(\{|-o)?\w*command\b.*|\{.*", option)
    ]
    yield _Code(name, [*commands, *remote], from_stdin=not remote)
    yield from _code_in_scripts([" ".join(remote)])


def _code_in_scripts(scripts: Line) -> Iterator[_Code]:
    """Looks into a shell's script for a program that runs its standard input, as in `cd /app && bash`."""
    for script in scripts:
        for part in re.split(r"[;&|()\n]", script):
            words = re.sub(r"""\d*[<>]+\s*\S*|["']""", " ", part).split()
            # Each level of scripts is shorter than the one around it, so this ends.
            if words and words != [script]:
                yield from (code for code in _code_in(words) if code.from_stdin)
            elif words and _syntax_of(script, (*_INTERPRETERS, *_CONSOLES)):
                yield _Code(script, from_stdin=True)


def _parse(syntax: _Syntax, arguments: Line) -> tuple[list[str], list[str], list[str]]:
    """Splits the arguments into the words of code options, the other options, and the operands."""
    code, options, rest = list[str](), list[str](), list(arguments)
    while rest and _matches(r"[-+].+", rest[0]) and (option := rest.pop(0)) != "--":
        if _is_code_option(syntax, option):
            code += [option] if _has_its_value(option) or not rest else [option, rest.pop(0)]
            if syntax is _PYTHON:
                break
        else:
            options.append(option)
            if _matches(syntax.valued, option):
                del rest[:1]
    return code, options, rest


def _code_options(syntax: _Syntax, arguments: Line) -> list[str]:
    """Returns each code option with its value, wherever it stands."""
    found = list[str]()
    for at, word in enumerate(arguments):
        if _is_code_option(syntax, word):
            found += arguments[at : at + (1 if "=" in _written(word) else 2)]
    return found


def _is_code_option(syntax: _Syntax, word: str) -> bool:
    return _matches(f"({syntax.code})(=.*)?", word)


def _has_its_value(option: str) -> bool:
    """Tells `-cprint(1)` and `--eval=1` from `-c` and `--eval`."""
    return not _matches(r"--[\w-]+|-[a-zA-Z\d]*[cmeEfprBRSo]", option)


def _has_flag(options: Line, letter: str, *long: str) -> bool:
    return any(option in long or _matches(f"-[a-zA-Z]*{letter}[a-zA-Z]*", option) for option in options)


def _reads_no_file(arguments: Line) -> bool:
    names_a_file = any(_matches("-f|--file(=.*)?", word) for word in arguments)
    return not names_a_file or any(word.removeprefix("--file=") in _STDIN for word in arguments)


def _without_assignments(words: list[str]) -> list[str]:
    while words and _matches(r"\w+=.*|-", words[0]):
        words = words[1:]
    return words


def _syntax_of(word: str, known: Sequence[_Syntax]) -> _Syntax | None:
    return next((syntax for syntax in known if re.fullmatch(syntax.names, _name_of(word))), None)


def _name_of(word: str) -> str:
    """Turns `/usr/bin/python3.12` into `python`."""
    return _written(word).rpartition("/")[2].removesuffix(".exe").rstrip("0123456789.-")


def _matches(pattern: str, word: str) -> bool:
    return re.fullmatch(pattern, _written(word), re.DOTALL) is not None


def _written(word: str) -> str:
    """A word is judged by its template, so that the verdict is the same for every tenant."""
    return word.template if isinstance(word, Filled) else word
