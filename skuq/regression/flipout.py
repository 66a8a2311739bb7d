"""Gaussian weights trained with Flipout, for regression."""

from skuq._methods import FlipoutMethod
from skuq._parameters import estimator, with_default
from skuq.regression.base import NetworkRegressor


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
