"""The base classes that every method is built on, inside skuq or outside it."""

from skuq._utils.constraints import COUNT, FRACTION, NON_NEGATIVE, POSITIVE, RATE, one_of
from skuq._utils.parameters import estimator, parameter, with_default
from skuq.base.classifier import NetworkClassifier
from skuq.base.network_estimator import NetworkEstimator
from skuq.base.regressor import NetworkRegressor
from skuq.nn.losses import CrossEntropy, Loss
from skuq.nn.network import Network

__all__ = [
    "COUNT",
    "FRACTION",
    "NON_NEGATIVE",
    "POSITIVE",
    "RATE",
    "CrossEntropy",
    "Loss",
    "Network",
    "NetworkClassifier",
    "NetworkEstimator",
    "NetworkRegressor",
    "estimator",
    "one_of",
    "parameter",
    "with_default",
]
