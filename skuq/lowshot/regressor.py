"""A committee of Gaussian processes and networks that calibrates its own intervals."""

from collections.abc import Collection
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from skuq._utils.seeds import draw_seed
from skuq._utils.wild import tame_wild_cells, tame_wild_targets
from skuq.base import Loss, estimator, with_default
from skuq.heldout.copies import drop_copies
from skuq.heldout.folds import Folds, make_regression_folds
from skuq.heldout.intervals import MEASURES, IntervalsMixin
from skuq.heldout.reach import fit_reach, held_out_reach
from skuq.heldout.residuals import judge_residuals
from skuq.lowshot import forecasting, leaks
from skuq.lowshot.committee import MOST_REFERENCE_ROWS, fit_committee
from skuq.lowshot.estimator import LowShotEstimator
from skuq.lowshot.networks import memorise
from skuq.lowshot.panel import fit_panel
from skuq.lowshot.recipes import FEATURES, NETWORKS
from skuq.lowshot.regression_recipes import choose_recipe
from skuq.lowshot.views import sketch_columns
from skuq.nn.losses import SquaredError
from skuq.nn.network import Model
from skuq.training.devices import one_blas_thread, seeded
from skuq.training.net import Net, RegressorNet
from skuq.training.prediction import Predictor


@estimator
class LowShotRegressor(IntervalsMixin, RegressorMixin, LowShotEstimator):
    """Predictions of a number, with intervals that hold, from a few dozen rows.

    It is a committee of Gaussian processes and networks, each fitted on the same folds. The
    held-out rows set the networks' weight, the intervals' width and the scale of the
    ``"novelty"`` measure, so there is no validation set and nothing to tune. The parameters of
    training concern the networks alone. :doc:`/lowshot_regressor` explains the method and its
    limits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skuq import LowShotRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = LowShotRegressor(random_state=0).fit(X[:50], y[:50])
    >>> low, high = model.predict_interval(X[50:], confidence_level=0.9).T
    >>> bool(((low <= y[50:]) & (y[50:] <= high)).mean() > 0.85)
    True
    >>> model.predict_novel([X[50], X[50] * 10])
    array([False,  True])
    """

    lr: float = with_default(LowShotEstimator, "lr", default=2e-3)

    _attribute_docs = """
        weights_ : dict
            Each member's share of the prediction.
        folds_ : ndarray of shape (n_samples,)
            Each training row's fold.
        held_out_predictions_ : ndarray of shape (n_samples,)
            Each training row's prediction by a committee that never saw it.
        held_out_scores_ : ndarray of shape (n_samples,)
            The chance of an error as large as that prediction's.
        held_out_novelty_ : ndarray of shape (n_samples,)
            Each training row's novelty under its fold's committee.
        """
    _net_class = RegressorNet
    _prediction_name = "mean"

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the committee. Copies of a row count once.

        Parameters
        ----------
        X : array-like
            A table, or images of shape (N, H, W), (N, C, H, W) or (N, H, W, C). A table may
            have empty cells, and a DataFrame may have categories and dates too.
        y : array-like of shape (n_samples,)
            The targets, in their own units. A skewed target needs no logarithm.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, such as a patient or a batch. A subject's rows stay in one
            fold, so that the stated rates hold for new subjects.

        Returns
        -------
        self
            The fitted estimator.
        """
        device = self._start_fit()
        inputs, given = self._check_training_input(X, y)
        distinct = drop_copies(inputs, given, groups)
        inputs = self._filled(inputs[distinct.rows])
        targets = tame_wild_targets(inputs, given[distinct.rows])
        inputs = tame_wild_cells(inputs, targets)

        seed = draw_seed(self.random_state)
        rng = np.random.RandomState(seed)
        folds = make_regression_folds(targets, distinct.units, self._n_networks(), rng)
        with seeded(seed, device), one_blas_thread():
            net = self._fit_members(inputs, targets, folds, device, rng)
        self.folds_ = folds.of_row[distinct.stand_in]
        self.held_out_predictions_ = self.judgement_.record.predicted[distinct.stand_in]
        self.held_out_scores_ = self.judgement_.chances(given, distinct.stand_in)
        self.held_out_novelty_ = self.judgement_.alarm.scores[distinct.stand_in]
        self.net_ = net
        return self

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self)
        members, share = self.forecaster_.panel.members, self.forecaster_.blend.weight
        return {name: each.weight * (1 - share) for name, each in members.items()} | {
            NETWORKS: share
        }

    def _fit_members(
        self,
        X: np.ndarray,
        y: np.ndarray,
        folds: Folds,
        device: torch.device,
        rng: np.random.RandomState,
    ) -> Net:
        references = folds.spread_subset(MOST_REFERENCE_ROWS, rng)
        sample, chunk_size = X[references], self._rows_per_chunk()
        recipe = choose_recipe(sample, y[references], folds, self._has_own_backbone(), rng)
        self.committee_ = committee = fit_committee(
            sample, folds.take(references), recipe.views, {}, recipe.distances
        )
        seats, seen = recipe.processes, committee.look(sample)
        panel = fit_panel(seen, y[references], folds.units[references], seats, rng)
        warp = panel.warp()
        warped = warp(y)

        sketch = None if self._has_own_backbone() or X.ndim > 2 else sketch_columns(sample, rng)
        standardised = (warped - warped.mean()) / (warped.std() or 1)
        rows = self._fold_rows(X, standardised.astype(np.float32), folds, sketch, device)
        model = self._make_model()
        may_know_the_rows = leaks.starts_trained(model)
        net = self._train(model, rows)
        self.memory_, outputs, features = memorise(model, rows.X, folds, references, chunk_size)

        forecast = forecasting.held_out_forecast(
            X, y, folds, references, committee, seen, seats, warp, chunk_size, rng
        )
        blend = forecasting.fit_blend(
            warped, forecast, outputs[:, 0], folds.evidence(), recipe.network_weight
        )
        if may_know_the_rows:
            others = (forecast.centre - warped) / (blend.spread or 1)
            leaks.warn_if_too_close(outputs[:, 0] - standardised, others)
        is_table = X.ndim == 2
        self.forecaster_ = forecasting.Forecaster(
            panel, blend, fit_reach(X, warped) if is_table else None
        )
        reach = held_out_reach(X, warped, folds) if is_table else np.zeros(len(y))
        forecast = blend(forecast, outputs[:, 0], reach)
        distances = committee.held_out(X, folds, chunk_size)[1] | {FEATURES: features}
        predicted = forecasting.expected_target(forecast, warp)
        self.judgement_ = judge_residuals(
            y, predicted, forecast, warp, distances, folds, recipe.errors, recipe.signals
        )
        return net

    def _encode_target(self, y: np.ndarray) -> np.ndarray:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def _n_outputs(self) -> int:
        return 1

    def _measures(self) -> tuple[str, ...]:
        return MEASURES

    def _make_likelihood(self) -> Loss:
        return SquaredError()

    def _make_predictor(self, model: Model, names: Collection[str]) -> Predictor:
        fitted = self.memory_, self.sketch_, self.committee_, self.forecaster_, self.judgement_
        return forecasting.RegressionPredictor(model, *fitted, names)
