"""Identify data by its values, in a way that no library's version changes."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def fingerprint(*parts: Any) -> str | None:
    """Return the SHA-256 of arrays and tables. A path stands for its file's content."""
    if parts[0] is None:
        return None
    digest = hashlib.sha256()
    for part in parts:
        for array in [part[name] for name in part] if isinstance(part, pd.DataFrame) else [part]:
            values = np.asarray(array)
            digest.update(repr(values.shape).encode())
            if values.dtype.kind in "OUT":
                digest.update("\0".join(map(_text, values.ravel())).encode())
            else:
                digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def _text(value: Any) -> str:
    return hashlib.sha256(value.read_bytes()).hexdigest() if isinstance(value, Path) else str(value)
