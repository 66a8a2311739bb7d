"""Notice a backbone that has already seen the training rows."""

import warnings

import numpy as np

from skuq.committee.recipes import NETWORKS
from skuq.heldout.folds import Folds
from skuq.heldout.judgement import Arrays

# Held-out errors of networks that have seen the rows, as a share of the best other member's.
_SHARE_OF_ERRORS_LEFT = 0.25
_FEWEST_ERRORS_TO_COMPARE = 3


def warn_if_too_good(scores: Arrays, folds: Folds) -> None:
    """Warn if the networks get nearly all held-out rows right, and no other member comes close."""
    errors = {
        name: int((values.argmax(axis=1) != folds.y)[folds.held_out].sum())
        for name, values in scores.items()
    }
    own = errors.pop(NETWORKS)
    others = min(errors.values())
    if own <= _SHARE_OF_ERRORS_LEFT * others and others >= _FEWEST_ERRORS_TO_COMPARE:
        _warn(
            f"The networks miss {own} of {np.count_nonzero(folds.held_out)} held-out rows, and the "
            f"best other member {others}."
        )


def warn_if_too_close(errors: np.ndarray, other_errors: np.ndarray) -> None:
    """Warn if the networks' held-out errors are far smaller than the other members'."""
    own, others = np.abs(errors).mean(), np.abs(other_errors).mean()
    if own < _SHARE_OF_ERRORS_LEFT * others:
        _warn(f"The networks' held-out errors are {own / others:.0%} of the other members'.")


def _warn(finding: str) -> None:
    warnings.warn(
        f"{finding} If the backbone was trained on any of these rows, they are not held out, and "
        "the model will be too sure. Fit on rows that the backbone has never seen, or pass a "
        "factory of untrained backbones.",
        UserWarning,
        stacklevel=5,
    )
