"""Scores against the number of training rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from tqdm.auto import tqdm

from skuq._utils.constraints import COUNT, check_argument
from skuq._utils.seeds import draw_seed
from skuq.model_selection.parallel import map_trials
from skuq.model_selection.scoring import CLASSIFICATION_COLUMNS, REGRESSION_COLUMNS, Scoring
from skuq.model_selection.trial import TrialData, run_trial


def low_shot_curve(
    estimators: Any,
    X: Any,
    y: Any,
    *,
    samples_per_class: int | Sequence[int] | None = None,
    n_trials: int = 5,
    X_test: Any = None,
    y_test: Any = None,
    X_ood: Any = None,
    groups: Any = None,
    train_sizes: int | Sequence[int] | None = None,
    pool: bool = False,
    paper_confidence: bool = False,
    random_state: int | np.random.RandomState | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Fit and score estimators on the same draws of a few rows, at several sizes.

    The draws are those of :class:`PerClassSubsampler` with the same ``random_state``.

    Parameters
    ----------
    estimators : dict, list or estimator
        Any scikit-learn classifiers, or any regressors, by name. One whose ``random_state``
        is None gets a seed for each trial.
    X, y : array-like
        The rows to draw from, and their targets.
    samples_per_class : int or sequence of int, default=None
        The sizes. To a regressor, all rows are one class.
    n_trials : int, default=5
        Draws per size.
    X_test, y_test : array-like, default=None
        A fixed test set. By default each trial tests on the rows that it did not draw.
    X_ood : array-like, default=None
        Unfamiliar rows. Without them, the OOD columns are NaN.
    groups : array-like, default=None
        The subject of each row of X. A trial never tests on a subject that it drew from, and
        passes the groups to an estimator whose ``fit`` takes them.
    train_sizes : int or sequence of int, default=None
        For regressors, in place of ``samples_per_class``; the column is then ``train_size``.
    pool : bool, default=False
        Give each trial the rows that it did not draw, without their labels. Without a test set, it
        gets half of them, and is tested on the other half. Rows whose y is None or NaN are in
        every pool. The low-shot and post-hoc estimators and those of ``sklearn.semi_supervised``
        take the pool, also at the end of a pipeline. The others get the drawn rows alone.
    paper_confidence : bool, default=False
        Judge DUQ's and the gradient method's calibration by the paper's confidences, and not by
        ``predict_proba``.
    random_state : int or RandomState, default=None
        Fixes the draws and the estimators' seeds.
    n_jobs : int, default=None
        Trials to run at once, through joblib.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    DataFrame
        One row per method, size and trial. :doc:`/study` describes the columns. What an
        estimator cannot give is NaN.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skuq import BaselineClassifier
    >>> from skuq.model_selection import low_shot_curve
    >>> methods = {"baseline": BaselineClassifier(), "bayes": GaussianNB()}
    >>> X, y = load_wine(return_X_y=True)
    >>> table = low_shot_curve(methods, X, y, samples_per_class=[2, 10], n_trials=2)
    >>> table.groupby(["method", "samples_per_class"])["accuracy"].mean().shape
    (4,)

    Regressors are scored by their error, and by their 90% intervals if they have any.

    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import RidgeCV
    >>> from skuq import PostHocRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> table = low_shot_curve(PostHocRegressor(RidgeCV()), X, y, train_sizes=[20, 50], n_trials=2)
    >>> table.groupby("train_size")[["rmse", "coverage", "width"]].mean().shape
    (2, 3)
    """
    named = _by_name(estimators)
    kinds = {is_regressor(each) for each in named.values()}
    if len(kinds) != 1:
        raise ValueError("estimators must hold at least one classifier or regressor, not both.")
    regression = kinds.pop()
    n_given = sum(sizes is not None for sizes in (samples_per_class, train_sizes))
    if n_given != 1 or (train_sizes is not None and not regression):
        raise ValueError("Give the sizes as samples_per_class or, for regressors, as train_sizes.")
    size_column = "samples_per_class" if train_sizes is None else "train_size"
    asked: Any = samples_per_class if train_sizes is None else train_sizes
    sizes = list(dict.fromkeys(np.atleast_1d(asked).tolist()))
    check_argument("low_shot_curve", "n_trials", n_trials, COUNT)
    data = TrialData(X, y, X_test, y_test, X_ood, groups, pool)
    if not sizes:
        raise ValueError(f"{size_column} must hold at least one size.")
    for size in sizes:
        check_argument("low_shot_curve", size_column, size, COUNT)
        data.check_size(size, regression)

    seed = draw_seed(random_state)
    keys = [(name, size, trial) for name in named for size in sizes for trial in range(n_trials)]
    tasks = [(named[name], size, trial, seed) for name, size, trial in keys]
    finished = dict(
        tqdm(
            map_trials(partial(_run, scoring=Scoring(paper_confidence)), data, tasks, n_jobs),
            total=len(tasks),
            disable=None if verbose else True,
        )
    )
    scores = pd.DataFrame([finished[index] for index in range(len(tasks))])
    usual = [*(REGRESSION_COLUMNS if regression else CLASSIFICATION_COLUMNS), "fit_time"]
    scores = scores.reindex(columns=list(dict.fromkeys([*usual, *scores.columns])))
    return pd.DataFrame(keys, columns=["method", size_column, "trial"]).join(scores)


def _run(data: TrialData, task: tuple[Any, int, int, int], scoring: Scoring) -> dict[str, float]:
    return run_trial(task[0], data, *task[1:], scoring)


def _by_name(estimators: Any) -> dict[str, Any]:
    if isinstance(estimators, Mapping):
        return dict(estimators)
    listed = [estimators] if hasattr(estimators, "fit") else list(estimators)
    named: dict[str, Any] = dict(
        each if isinstance(each, tuple) else (type(each).__name__, each) for each in listed
    )
    if len(named) < len(listed):
        raise ValueError("Two estimators have the same name. Pass a dict of name: estimator.")
    return named
