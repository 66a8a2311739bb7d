"""Gaussian weights trained with Flipout, for classification."""

from skuq._methods import FlipoutMethod
from skuq._parameters import estimator
from skuq.classification.base import NetworkClassifier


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
