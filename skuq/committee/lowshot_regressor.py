"""A committee of Gaussian processes and networks that calibrates its own intervals."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from skuq._utils.parameters import estimator, with_default
from skuq.committee import leaks
from skuq.committee.crossfit import Committee, Seen, Training
from skuq.committee.lowshot import LowShotEstimator
from skuq.committee.members.networks import FoldRegressors
from skuq.committee.members.wrapped import wrap_regressor
from skuq.committee.recipes import NETWORKS
from skuq.committee.regression_recipes import PROCESSES, RegressionRecipe, choose_regression_recipe
from skuq.committee.regressor import CommitteeRegressor
from skuq.heldout.forecasting import Belief, Forecaster
from skuq.heldout.judgement import Opinions

_FURTHER_MEMBER = Belief(0.5, 0.5)


@estimator
class LowShotRegressor(CommitteeRegressor, LowShotEstimator):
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
        held_out_predictions_ : ndarray of shape (n_samples,)
            Each training row's prediction by a committee that never saw it.
        held_out_scores_ : ndarray of shape (n_samples,)
            The chance of an error as large as that prediction's.
        """

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self)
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

    def _positions(self, seen: Seen) -> np.ndarray:
        return self._processes().positions(seen)
