"""Read an .npz file, without unpickling."""

import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from skuq.io.reading import MOST_ARRAY_BYTES, Rows, check_limit

_KEYS = {"train": (("X_train", "y_train"), ("X", "y")), "test": (("X_test", "y_test"),)}


def read_npz(path: Path, split: str, labelled: bool, may_lack_labels: bool = False) -> Rows | None:
    """Return a split's arrays; None if the file has no test split."""
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_limit("bytes unpacked", size, MOST_ARRAY_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            # Keras writes x_train where scikit-learn's users write X_train.
            present = {name.casefold(): name for name in arrays}
            pairs = [pair for pair in _KEYS[split] if pair[0].casefold() in present]
            if not pairs and split == "test":
                return None
            if not pairs or (labelled and pairs[0][1] not in present and not may_lack_labels):
                raise ValueError(
                    f"it holds {list(arrays)}; skuq needs X and y, or X_train, y_train, X_test "
                    "and y_test"
                )
            X = arrays[present[pairs[0][0].casefold()]]
            y = arrays[present[pairs[0][1]]] if pairs[0][1] in present and labelled else None
            return _checked(X, np.full(X.shape[:1], None) if y is None and labelled else y)
    except (BadZipFile, EOFError, MemoryError, ValueError, zlib.error) as error:
        hint = " Store labels with .astype(str)." if "allow_pickle" in str(error) else ""
        raise ValueError(f"Cannot read {path}: {error}.{hint}") from error


def _checked(X: np.ndarray, y: np.ndarray | None) -> Rows:
    if X.dtype.kind not in "buif" or not 2 <= X.ndim <= 4 or X.size == 0:
        raise ValueError(f"X must be a table or images of numbers, not {X.dtype} {X.shape}")
    if X.dtype.kind == "f" and not np.isfinite(X).all():
        raise ValueError(f"row {np.argwhere(~np.isfinite(X))[0, 0]} of X holds NaN or infinity")
    if y is None:
        return Rows(X)
    if y.ndim == 2 and len(y) == len(X) and y.shape[1] > 1:
        names = [f"y{place + 1}" for place in range(y.shape[1])]
        return Rows(X, target_cells=pd.DataFrame(y, columns=names).rename_axis("row"))
    if y.shape not in ((len(X),), (len(X), 1)):
        raise ValueError(
            f"y must hold one label for each of {len(X)} rows, but has shape {y.shape}"
        )
    return Rows(X, y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel())
