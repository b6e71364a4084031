"""Names a set of dead letters in a form, so that the form acts on those that were shown and on no others."""

import hashlib
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence

from executor.domain import limits
from executor.domain.errors import BadInput
from executor.domain.task import position_of
from executor.ledger.dead_letters import DeadBrief

_BITMAP_BYTES = limits.TENANTS // 8 + 1


def stamp_of(letters: Sequence[DeadBrief]) -> str:
    """Returns a digest of one plan's dead letters, and a bitmap of their positions, which fits in a form."""
    bitmap = bytearray(_BITMAP_BYTES)
    for letter in letters:
        byte, bit = divmod(position_of(letter.id), 8)
        bitmap[byte] |= 1 << bit
    return f"{_digest(letters)}.{urlsafe_b64encode(zlib.compress(bitmap)).decode()}"


def as_shown(letters: Sequence[DeadBrief], stamp: str) -> list[DeadBrief] | None:
    """Returns those of `letters` that the stamp names, or None if one of them has gone or failed anew."""
    digest, _, packed = stamp.partition(".")
    try:
        bitmap = zlib.decompressobj().decompress(urlsafe_b64decode(packed), _BITMAP_BYTES)
    except (ValueError, zlib.error):
        bitmap = b""
    if len(bitmap) != _BITMAP_BYTES:
        raise BadInput("The form is damaged. Reload the page.")
    shown = [letter for letter in letters if bitmap[(at := position_of(letter.id)) // 8] >> at % 8 & 1]
    return shown if _digest(shown) == digest else None


def _digest(letters: Sequence[DeadBrief]) -> str:
    versions = " ".join(f"{letter.id}:{letter.version}" for letter in letters)
    return hashlib.sha256(versions.encode()).hexdigest()[:16]
