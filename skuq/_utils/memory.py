"""Make running out of memory an error, and recognise it whichever library reports it."""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


@contextmanager
def within_free_memory() -> Iterator[None]:
    """Have Linux refuse memory that it lacks. It would grant it, then end the process silently."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    if before[0] == resource.RLIM_INFINITY:
        limit = _bytes_in("/proc/self/status", "VmData") + _free_bytes()
        resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def _free_bytes() -> int:
    return _bytes_in("/proc/meminfo", "MemAvailable") + _bytes_in("/proc/meminfo", "SwapFree")


def _bytes_in(path: str, name: str) -> int:
    return 1024 * int(Path(path).read_text().partition(f"{name}:")[2].split()[0])
