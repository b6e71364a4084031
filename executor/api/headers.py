"""Reads a header that is a structured field (RFC 9651)."""

import re

_CHARACTERS = r'(?:[ !#-\[\]-~]|\\["\\])*'
# A string may be followed by parameters, as in "a";v=1. They are ignored.
_STRING = re.compile(rf'"({_CHARACTERS})"(?:; *[a-z*][a-z0-9_.*-]*(?:=(?:%?"{_CHARACTERS}"|[^\s;,"]+))?)*')


def unquoted(value: str) -> str:
    """Returns the text of a quoted string. Any other value is returned as it is."""
    found = _STRING.fullmatch(value)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else value
