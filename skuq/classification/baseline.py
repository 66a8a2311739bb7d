"""One plain network, for classification."""

from skuq._parameters import estimator
from skuq.classification.base import NetworkClassifier


@estimator
class BaselineClassifier(NetworkClassifier):
    """One plain network, with its softmax as the only sign of doubt.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import BaselineClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = BaselineClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "entropy").shape
    (178,)
    """
