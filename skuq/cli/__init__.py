"""The ``skuq`` command. It imports nothing heavy until the arguments are parsed."""

import io
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib import import_module

from skuq._utils.notes import printed_notes
from skuq.cli.parser import make_parser

_RESUMABLE = ("study", "paper")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake is one line, not a traceback."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    args = make_parser().parse_args(argv)
    args.command_line = shlex.join(["skuq", *argv])
    resumes = ""
    if args.command in _RESUMABLE:
        resumes = " The same command goes on from the last finished trial."
    try:
        command = import_module(f"skuq.cli.{args.command}")
        with printed_notes() as args.notes:
            command.run(args)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        return _fail(f"error: {str(error) or 'out of memory'}", 1)
    except BrokenExecutor:
        return _fail(f"error: a worker died, perhaps out of memory; lower --n-jobs.{resumes}", 1)
    except KeyboardInterrupt:
        return _fail(f"interrupted.{resumes}", 130)
    return 0


def _fail(message: str, status: int) -> int:
    print("skuq:", *message.split(), file=sys.stderr)
    return status
