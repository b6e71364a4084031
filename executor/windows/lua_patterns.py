"""Translates a tenant pattern, such as `eu-*`, for ledger/lua/admission/rules/freeze.lua."""

import re
from fnmatch import fnmatchcase

from executor.domain.freeze import atoms_of

# Lua matches bytes. The script replaces this by the range of those that continue a character in UTF-8.
_CONTINUING = "\x1f"
_PRINTABLE = [chr(code) for code in range(0x20, 0x7F)]


def lua_parts(pattern: str) -> list[str]:
    """Returns a Lua pattern for each stretch between two stars. Sets must contain only ASCII."""
    parts = ["^"]
    for atom in atoms_of(pattern):
        if atom == "*":
            parts.append("")
        else:
            parts[-1] += _translate(atom)
    parts[-1] += "$"
    return [part for part in parts if part not in ("", "^", "$")]


def _translate(atom: str) -> str:
    if atom == "?" or atom.startswith("[!"):
        others = "".join(char for char in _PRINTABLE if not fnmatchcase(char, atom))
        return f"[^{_escaped(others)}{_CONTINUING}][{_CONTINUING}]*"
    if len(atom) == 1:
        return _escaped(atom)
    # A set such as `[z-a]` has no members, and Lua has no empty set. No tenant's id has a control character.
    members = "".join(char for char in _PRINTABLE if fnmatchcase(char, atom))
    return f"[{_escaped(members)}]" if members else "\x01"


def _escaped(text: str) -> str:
    return re.sub(r"[\^$()%.\[\]*+\-?]", r"%\g<0>", text)
