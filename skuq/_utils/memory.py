"""Recognise running out of memory, whichever library reports it."""

import errno
import re

# torch raises a RuntimeError, in words that depend on the device, the system and the kernel.
_SIGNS = re.compile(
    "can't allocate memory|not enough memory|out of memory|alloc_failed|bad.alloc", re.IGNORECASE
)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Tell whether an error, or one that caused it, is a failure to allocate memory."""
    if error is None:
        return False
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and bool(_SIGNS.search(str(error))))
        or is_out_of_memory(error.__cause__)
    )
