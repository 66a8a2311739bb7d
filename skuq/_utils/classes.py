"""Labels as class numbers."""

import warnings

import numpy as np
from sklearn.utils.multiclass import check_classification_targets


def encode_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted labels, and each row's number among them."""
    with warnings.catch_warnings():
        # One row per class is ordinary here, not a sign of a regression target.
        warnings.filterwarnings("ignore", "The number of unique classes")
        check_classification_targets(y)
    classes, encoded = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds one class, {classes.tolist()[0]!r}; at least 2 are needed.")
    return classes, encoded.astype(np.int64)
