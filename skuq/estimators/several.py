"""Several targets or labels: read the rows once, and fit a copy of the estimator for each."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_consistent_length

from skuq.heldout.decisions import Request
from skuq.heldout.matching import pool_threshold
from skuq.heldout.predictor import JointCalibration
from skuq.novelty.score import NoveltyThreshold
from skuq.sample.labels import Split, read_targets
from skuq.sample.preparation import fresh_pool, number_subjects, with_medians
from skuq.sample.rows import Inputs

# Fits one target's model, given its rows, their split, the groups, the folds and the seed.
Fitter = Callable[[Inputs, Split, Any, Any, int], Any]


def has_several(y: Any) -> bool:
    shape = y.shape if sparse.issparse(y) else np.asarray(y, dtype=object).shape
    return len(shape) == 2 and shape[1] > 1


def fit_each(whole: Any, X: Any, Y: Any, groups: Any, seed: int) -> None:
    """Give an estimator its ``estimators_``, which its ``_fitters`` make."""
    check_consistent_length(X, Y)
    targets = read_targets(Y, whole.missing_label, np.random.RandomState(seed))
    rows = whole._read_training(X, reading := targets.to_read(X))
    place = pd.Index(reading.rows_read).get_indexer
    labelled, values = rows.take(place(targets.labelled)), targets.values[targets.labelled]
    (fitters, is_joint), cv = whole._fitters(labelled, values, targets.names), whole._cv
    models: list[Any] = []
    for fit, name, split in zip(fitters, targets.names, targets.splits(), strict=True):
        if models and is_joint and not np.isnan(values).any():
            # With the same folds, the targets share the folds' models.
            cv = models[0].folds_[split.labelled]
        try:
            models.append(fit(rows.take(place(split.rows_read)), split, groups, cv, seed))
        except ValueError as error:
            error.add_note(f"This concerns the target {name!r}.")
            raise
    whole.estimators_, whole.is_joint_, whole.target_names_ = models, is_joint, targets.names
    whole.targets_, whole.n_unlabelled_ = values, targets.n_unlabelled
    whole.held_out_scores_ = np.column_stack([each.held_out_scores_ for each in models])
    split = targets.split_of_any()
    whole.held_out_novelty_, threshold = _joint_novelty(
        models, labelled, rows.take(place(split.rows_read)), split, groups
    )
    whole.calibration_ = JointCalibration(threshold)


def _joint_novelty(
    models: list[Any], labelled: Inputs, read: Inputs, split: Split, groups: Any
) -> tuple[np.ndarray, NoveltyThreshold]:
    def novelty(model: Any, rows: Inputs) -> np.ndarray:
        # As in a held-out row, empty cells get the median.
        numbers = rows.numbers
        numbers = numbers if model.gaps_ is None else with_medians(numbers, model.gaps_.medians)
        return model._predictor(Inputs(numbers, rows.given), Request(novelty=True)).novelty

    scores = np.column_stack([each.held_out_novelty_[split.labelled] for each in models])
    for model, own in zip(models, scores.T, strict=True):
        if len(unseen := np.flatnonzero(np.isnan(own))):
            own[unseen] = novelty(model, labelled.take(unseen))
    weights = np.fmin.reduce([each.held_out_weights_[split.labelled] for each in models])
    threshold = NoveltyThreshold(scores.max(axis=1), weights)
    if split.has_a_pool and (
        pool := fresh_pool(read, len(scores), number_subjects(read, split, groups))
    ):
        of_the_pool = np.max([novelty(each, pool.rows) for each in models], axis=0)
        threshold = pool_threshold(threshold, of_the_pool, pool.sample_weight)
    return split.spread(scores.max(axis=1)), threshold
