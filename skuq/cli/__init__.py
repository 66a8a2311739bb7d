"""The ``skuq`` command. It imports nothing heavy until the arguments are parsed."""

import atexit
import gc
import io
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, nullcontext
from importlib import import_module

from skuq._utils.memory import is_out_of_memory, within_free_memory
from skuq._utils.notes import printed_notes
from skuq.cli.parser import make_parser

_RESUMABLE = ("study", "paper")
_YOUNG_COLLECTIONS_PER_FULL_ONE = 200


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake is one line, not a traceback."""
    owns_process = argv is None
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    args = make_parser().parse_args(argv)
    args.command_line = shlex.join(["skuq", *argv])
    resumes = ""
    if args.command in _RESUMABLE:
        resumes = " The same command goes on from the last finished trial."
    try:
        with _kept_until_exit() if owns_process else nullcontext():
            command = import_module(f"skuq.cli.{args.command}")
        # Large images fill the memory by many small requests, none of which would fail.
        limit = within_free_memory() if getattr(args, "image_size", None) else nullcontext()
        with printed_notes() as args.notes, limit:
            command.run(args)
    except BrokenExecutor:
        return _fail(f"error: a worker died, perhaps out of memory; lower --n-jobs.{resumes}", 1)
    except Exception as error:
        if is_out_of_memory(error):
            return _fail(f"error: {_what_to_lower(args, error)}", 1)
        if not isinstance(error, ValueError | OSError | ImportError):
            raise
        return _fail(f"error: {error}", 1)
    except KeyboardInterrupt:
        return _fail(f"interrupted.{resumes}", 130)
    return 0


@contextmanager
def _kept_until_exit() -> Iterator[None]:
    """Spare the garbage collector what is made here. Searching torch's modules takes a second."""
    gc.disable()
    yield
    gc.freeze()
    # A model of photos or texts imports torch only later.
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_PER_FULL_ONE)
    atexit.register(gc.freeze)
    gc.enable()


def _what_to_lower(args: Namespace, error: Exception) -> str:
    """Name the ways to need less memory that this command has."""
    is_gpu = bool(re.search("cuda|cublas|cudnn", str(error), re.IGNORECASE))
    ways = ["lower --image-size"] if getattr(args, "image_size", None) else []
    if args.command in _RESUMABLE:
        ways += ["lower --n-jobs"] if args.n_jobs != 1 else []
        ways += ["lower --rows" if getattr(args, "rows", None) else "lower --spc"]
    elif args.command == "fit":
        ways += ["train on fewer rows or columns"]
    elif args.command == "report":
        ways += ["close other programs"]
    else:
        ways += [f"split {args.data} into smaller parts"]
    ways += ["pass --device cpu"] if is_gpu else []
    return f"out of memory{' on the GPU' * is_gpu}: {', or '.join(ways)}."


def _fail(message: str, status: int) -> int:
    print("skuq:", *message.split(), file=sys.stderr)
    return status
