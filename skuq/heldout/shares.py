"""How common each class is where the model will be used, and what it costs to miss."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

# Shares typed to two digits, such as three times 0.33, may miss 1 by this much each.
_ROUNDING = 0.005


def class_counts(y: np.ndarray, n_classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Count each class's rows. One that a trained model knows, and y lacks, gets half a row."""
    return np.bincount(y, weights, n_classes).clip(0.5)


def effective(evidence: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Weigh rows by how common their like will be; uneven weights leave fewer effective rows."""
    weighted = evidence * importance
    return weighted * weighted.sum() / (weighted @ importance) if weighted.any() else weighted


def class_shares(class_prior: Any, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the given shares. Classes without one divide the rest as their rows do."""
    if class_prior is None:
        return counts / counts.sum()
    labels = classes.tolist()
    if hasattr(class_prior, "items"):
        given: Mapping[Any, Any] = dict(class_prior.items())
    elif len(class_prior) == len(labels):
        given = dict(zip(labels, class_prior, strict=True))
    else:
        raise ValueError(f"class_prior has {len(class_prior)} shares for {len(labels)} classes.")
    for label, share in given.items():
        if label not in labels:
            raise ValueError(f"class_prior names {label!r}, but the classes are {labels}.")
        if isinstance(share, str) or not 0 < share < 1:
            raise ValueError(f"class_prior gives {label!r} {share!r}, not a share between 0 and 1.")

    shares = np.array([given.get(label, 0) for label in labels], dtype=float)
    others, rest = shares == 0, 1 - shares.sum()
    if others.any() and rest > 1e-9:
        shares[others] = rest * counts[others] / counts[others].sum()
    elif others.any():
        raise ValueError(f"class_prior leaves no share for {classes[others].tolist()}.")
    elif abs(rest) > _ROUNDING * len(labels):
        raise ValueError(f"The shares in class_prior add up to {shares.sum():.3g}, not 1.")
    return shares / shares.sum()


def class_costs(costs: Mapping[Any, Any] | None, classes: np.ndarray) -> np.ndarray:
    """Return the cost of missing a case of each class."""
    labels, given = classes.tolist(), dict(costs or {})
    for label, cost in given.items():
        if label not in labels:
            raise ValueError(f"costs names {label!r}, but the classes are {labels}.")
        if not (isinstance(cost, Real) and 0 < float(cost) < np.inf):
            raise ValueError(f"costs gives {label!r} {cost!r}, not a number above 0.")
    return np.array([given.get(label, 1) for label in labels], dtype=float)
