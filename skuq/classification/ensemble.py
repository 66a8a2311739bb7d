"""A deep ensemble, for classification."""

from skuq._methods import EnsembleMethod
from skuq._parameters import estimator
from skuq.classification.base import NetworkClassifier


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
