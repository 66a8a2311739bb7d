"""End worker processes with the study. This imports little, so that it holds from their start."""

import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection


@cache
def study_pipe() -> tuple[Connection, Connection]:
    """Return a pipe whose second end stays here, so that it closes just when this process ends.

    A parent's process id would not do: on Windows it stays the same after the parent's death.
    """
    return multiprocessing.Pipe(duplex=False)


def end_with_the_study(first_end: Connection) -> None:
    """End this worker when the study is killed, since nobody would store its results."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            first_end.recv_bytes()
        os._exit(1)

    # Ctrl-C reaches the workers too. The study stops them itself, without their tracebacks.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
