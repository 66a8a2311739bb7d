"""Write files whole or not at all."""

import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace ``path``, through any symbolic link and with its mode, or leave it as it was."""
    target = path.resolve()
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot write {path}: it is not an ordinary file.")
    partial = target.with_name(f"{_partial_prefix(target)}{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Remove what a process left that was killed while it wrote ``path``."""
    target = path.resolve()
    for leftover in target.parent.glob(f"{_partial_prefix(target)}*{PARTIAL_SUFFIX}"):
        leftover.unlink(missing_ok=True)


def _partial_prefix(target: Path) -> str:
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-"


def output_path(
    out: str, is_ours: Callable[[Path], bool], kind: str, *inputs: str, option: str = "--out"
) -> Path:
    """Check where a file will go before any work is spent on it. It may replace only its like."""
    path = Path(out).expanduser()
    if path.is_dir():
        raise ValueError(f"{option} {out} is a folder; name a file.")
    if path.is_file():
        if any(Path(each).exists() and path.samefile(each) for each in inputs):
            raise ValueError(f"{option} {out} would overwrite the input.")
        if path.stat().st_size and not is_ours(path):
            raise ValueError(
                f"{option} {out} would overwrite a file that is not {kind}. Choose another name, "
                "or remove that file."
            )
    elif path.exists():
        raise OSError(f"Cannot write {path}: it is not an ordinary file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
