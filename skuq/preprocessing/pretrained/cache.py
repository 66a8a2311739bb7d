"""Keep features on disk between runs. A cache that fails only costs time."""

import hashlib
import os
import sqlite3
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

MOST_BYTES = 2**29
_SECONDS_TO_WAIT_FOR_OTHERS = 2
_CHECK_BYTES = 16
_TABLE = "CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, value BLOB)"
_BYTES_IN_USE = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
_DROP_THE_OLDEST = """
    DELETE FROM features WHERE rowid IN (
        SELECT rowid FROM features ORDER BY rowid LIMIT 1 + (SELECT count(*) FROM features) / 8)"""
_spare_folder: ContextVar[Path | None] = ContextVar("spare folder", default=None)


@contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """Meanwhile, keep in this folder what the user's cache does not."""
    token = _spare_folder.set(folder)
    try:
        yield
    finally:
        _spare_folder.reset(token)


def cache_folder(of_images: bool) -> Path | None:
    """Return where features are kept. The user's cache holds only those of images."""
    if of_images and (home := os.environ.get("SKUQ_CACHE")) != "off":
        # Without a home folder, finding the path is what fails.
        with suppress(OSError, RuntimeError):
            return Path(home or user_cache_path("skuq")).expanduser() / "features"
    return _spare_folder.get()


class FeatureCache:
    """Features by a key of their input, for the one way of embedding that ``recipe`` identifies."""

    def __init__(self, recipe: bytes, folder: Path | None) -> None:
        self.recipe = recipe
        self._database: sqlite3.Connection | None = None
        if folder is not None:
            self._path = folder / "features.sqlite"
            with suppress(OSError):
                self._open()
                if self._database is None and not self._path.exists():
                    self._open()

    def get(self, key: bytes) -> np.ndarray | None:
        """Return what was stored, if it is still whole."""
        if self._database is None:
            return None
        key = self._own(key)
        try:
            query = "SELECT CAST(value AS BLOB) FROM features WHERE key = ?"
            (value,) = self._database.execute(query, [key]).fetchone() or [None]
        except sqlite3.Error as error:
            self._give_up(error)
            return None
        if not value or value != _sealed(key, value[_CHECK_BYTES:]):
            return None
        return np.frombuffer(value, "<f4", offset=_CHECK_BYTES)

    def put(self, found: Mapping[bytes, np.ndarray]) -> None:
        """Store features, and drop the oldest beyond the limit."""
        if self._database is None or not found:
            return
        try:
            with self._database as database:
                for key, features in zip(map(self._own, found), found.values(), strict=True):
                    value = _sealed(key, features.astype("<f4").tobytes())
                    database.execute("REPLACE INTO features VALUES (?, ?)", [key, value])
                    if database.execute(_BYTES_IN_USE).fetchone()[0] >= MOST_BYTES * 0.95:
                        database.execute(_DROP_THE_OLDEST)
        except sqlite3.Error as error:
            # A cache that is read-only, full or busy can still be read.
            if _is_damage(error):
                self._give_up(error)

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _own(self, key: bytes) -> bytes:
        return hashlib.sha256(self.recipe + key).digest()

    def _open(self) -> None:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(self._path.parent):
            return
        if not self._path.exists():
            self._path.touch(0o600)
        try:
            self._database = sqlite3.connect(self._path, _SECONDS_TO_WAIT_FOR_OTHERS)
            # Each value has a checksum, so a crash can lose features but not change them.
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute("PRAGMA cache_size = 32")
            self._database.execute(_TABLE)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self.close()
        if _is_damage(error):
            with suppress(OSError):
                self._path.unlink()


def _sealed(key: bytes, content: bytes) -> bytes:
    return hashlib.sha256(key + content).digest()[:_CHECK_BYTES] + content


def _is_damage(error: Exception) -> bool:
    passing = "BUSY", "LOCKED", "READONLY", "FULL", "IOERR", "CANTOPEN", "NOMEM"
    return not any(name in getattr(error, "sqlite_errorname", "") for name in passing)


def _is_private(folder: Path) -> bool:
    """Tell whether nobody else can read or plant features. Windows keeps a profile private."""
    if os.name != "posix":
        return True
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
