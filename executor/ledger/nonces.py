"""Makes values that must be unique, but need not be secret.

`secrets` would make a system call for each, which hands the interpreter to another thread.
"""

import os
import random

_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


def nonce(size: int = 8) -> str:
    """Returns `size` random bytes, in hexadecimal."""
    return _random.randbytes(size).hex()
