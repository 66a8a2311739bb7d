"""A committee of Gaussian processes and networks that calibrates its own intervals."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from skuq._utils.parameters import estimator, with_default
from skuq.committee import leaks
from skuq.committee.crossfit import Committee, Seen, Training
from skuq.committee.inputs import Inputs
from skuq.committee.lowshot import LowShotEstimator
from skuq.committee.members.networks import FoldRegressors
from skuq.committee.members.wrapped import wrap_regressor
from skuq.committee.multi_regressor import MultiTargetRegressor
from skuq.committee.recipes import NETWORKS
from skuq.committee.regression_recipes import PROCESSES, RegressionRecipe, choose_regression_recipe
from skuq.heldout.forecasting import Belief, Forecaster
from skuq.heldout.judgement import Opinions

_FURTHER_MEMBER = Belief(0.5, 0.5)


@estimator
class LowShotRegressor(MultiTargetRegressor, LowShotEstimator):
    """Predictions of one number or several, with intervals that hold, from a few dozen rows.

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
            Each member's share of the prediction; of several targets, the mean share.
        estimators_ : list of LowShotRegressor
            Only with several targets: each one's own model, which takes the same X.
        target_names_ : list of str
            Only with several targets: the names of y's columns, or their positions.
        held_out_predictions_ : ndarray of y's shape
            Each training row's prediction by a committee that never saw it.
        held_out_scores_ : ndarray of y's shape
            The chance of an error as large as that prediction's.
        """

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self)
        if self._has_several_targets:
            weights = pd.DataFrame([each.weights_ for each in self.estimators_])
            return weights.fillna(0).mean().to_dict()
        shares = self.judgement_.forecaster.shares
        rest = 1 - sum(shares.values())
        processes = {name: rest * each.weight for name, each in self._processes().members.items()}
        return processes | shares | dict.fromkeys(self.unseated_, 0.0)

    def _recipe(self, training: Training) -> tuple[Training, RegressionRecipe]:
        recipe = choose_regression_recipe(training, self._has_own_backbone())
        members = dict(recipe.members)
        if not self._is_a_stand_in:
            members[NETWORKS] = self._new_networks(FoldRegressors).under(recipe.warp).seat
        else:
            del recipe.shares[NETWORKS]
        processes: Any = members[PROCESSES]
        further = self._further_members([*members, *processes.choices], training.seed)
        for name, each in further.items():
            if is_classifier(each):
                raise ValueError(f"The member {name!r} in estimators is not a regressor.")
            members[name] = wrap_regressor(each, False, training)
        challengers = dict.fromkeys(further, _FURTHER_MEMBER)
        return training, recipe._replace(members=members, challengers=challengers)

    def _check_held_out(
        self, committee: Committee, held_out: Opinions, y: np.ndarray, forecaster: Forecaster
    ) -> None:
        networks: Any = committee.members.get(NETWORKS)
        if networks and networks.started_trained_:
            own, others = (held_out.scores[name][:, 0] for name in (NETWORKS, PROCESSES))
            warped = forecaster.warp(y)
            leaks.warn_if_too_close(forecaster.warp(own) - warped, others - warped)

    def _processes(self) -> Any:
        return self.committee_.members[PROCESSES]

    def _networks(self) -> Any:
        if self._has_several_targets:
            raise AttributeError("With several targets, each of estimators_ has its own net_.")
        return super()._networks()

    def _as_tried(self, inputs: Inputs) -> np.ndarray:
        if inputs.numbers.ndim == 2:
            return super()._as_tried(inputs)
        chunks = gen_batches(len(inputs.numbers), self._rows_per_chunk(inputs.numbers))
        return np.vstack([self._positions(self._look(inputs, rows)) for rows in chunks])

    def _tried_rows(self, training: Training, committee: Committee, found: Opinions) -> np.ndarray:
        if training.X.ndim == 2:
            return training.reference_X
        processes: Any = committee.members[PROCESSES]
        process = processes.weightiest.process
        return process.references * np.sqrt(process.kernel.sharpness)

    def _positions(self, seen: Seen) -> np.ndarray:
        return self._processes().positions(seen)
