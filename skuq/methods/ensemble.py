"""A deep ensemble."""

from skuq.base import (
    COUNT,
    NetworkClassifier,
    NetworkEstimator,
    NetworkRegressor,
    estimator,
    parameter,
)


@estimator
class EnsembleMethod(NetworkEstimator):
    """Train several networks independently."""

    n_members: int = parameter(default=5, kind="int", allowed=[COUNT], doc="Networks to train.")

    _has_draws = True

    def _n_networks(self) -> int:
        return int(self.n_members)


@estimator
class DeepEnsembleClassifier(NetworkClassifier, EnsembleMethod):
    """Average the softmax of networks with their own initial weights and batch order.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Lakshminarayanan, Pritzel and Blundell, "Simple and Scalable Predictive Uncertainty
    Estimation using Deep Ensembles", 2017.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import DeepEnsembleClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = DeepEnsembleClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "mutual_information").shape
    (178,)
    """


@estimator
class DeepEnsembleRegressor(NetworkRegressor, EnsembleMethod):
    """Predict with networks that have their own initial weights and batch order.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Lakshminarayanan, Pritzel and Blundell, "Simple and Scalable Predictive Uncertainty
    Estimation using Deep Ensembles", 2017.

    Examples
    --------
    >>> from skuq import DeepEnsembleRegressor
    >>> from skuq.datasets import make_sine
    >>> X, y = make_sine(100, random_state=0)
    >>> model = DeepEnsembleRegressor(random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_interval(X).shape
    (100, 2)
    """
