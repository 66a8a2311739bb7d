"""Monte Carlo dropout, for classification."""

from skuq._methods import DropoutMethod
from skuq._parameters import estimator
from skuq.classification.base import NetworkClassifier


@estimator
class MCDropoutClassifier(NetworkClassifier, DropoutMethod):
    """Average the softmax over random subsets of the network's units.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Gal and Ghahramani, "Dropout as a Bayesian Approximation", 2016.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import MCDropoutClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = MCDropoutClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.score(X, y) > 0.9
    True
    >>> model.predict_uncertainty(X, "mutual_information").shape
    (178,)
    """
