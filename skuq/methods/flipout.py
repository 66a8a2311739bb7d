"""Gaussian weights trained with Flipout."""

from torch import nn

from skuq.base import (
    POSITIVE,
    Loss,
    NetworkClassifier,
    NetworkRegressor,
    estimator,
    parameter,
    with_default,
)
from skuq.base.sampling import SamplingMethod
from skuq.nn import stochastic
from skuq.nn.losses import VariationalLoss


@estimator
class FlipoutMethod(SamplingMethod):
    """Learn Gaussian weights."""

    prior_std: float | None = parameter(
        default=None,
        kind="float",
        allowed=[POSITIVE, None],
        doc="The deviation of a zero-mean Gaussian prior on every stochastic weight. None "
        "trains without a prior, as the study does.",
    )
    initial_std: float = parameter(
        default=0.0486,
        kind="float",
        allowed=[POSITIVE],
        doc="The deviation that each weight starts with.",
    )

    def _make_stochastic(self, layer: nn.Module) -> stochastic.StochasticLayer:
        return stochastic.Flipout(layer, self.initial_std)

    def _make_loss(self, n_rows: int) -> Loss:
        if self.prior_std is None:
            return self._make_likelihood()
        return VariationalLoss(self._make_likelihood(), self.prior_std, n_rows)


@estimator
class FlipoutClassifier(NetworkClassifier, FlipoutMethod):
    """Average the softmax over draws of learned Gaussian weights.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Wen et al., "Flipout: Efficient Pseudo-Independent Weight Perturbations on
    Mini-Batches", 2018.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import FlipoutClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = FlipoutClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "mutual_information").shape
    (178,)
    """


@estimator
class FlipoutRegressor(NetworkRegressor, FlipoutMethod):
    """Predict with draws of learned Gaussian weights.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Wen et al., "Flipout: Efficient Pseudo-Independent Weight Perturbations on
    Mini-Batches", 2018.

    Examples
    --------
    >>> from skuq import FlipoutRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = FlipoutRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """

    # Lower than the classifier's: the variance head mistakes the draws' own spread for noise.
    initial_std: float = with_default(FlipoutMethod, "initial_std", default=0.01)
