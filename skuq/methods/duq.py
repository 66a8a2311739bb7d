"""Deterministic uncertainty quantification (DUQ)."""

from torch import nn

from skuq.base import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    RATE,
    Loss,
    Network,
    NetworkClassifier,
    estimator,
    parameter,
)
from skuq.nn.kernel import KernelHead, KernelLoss


@estimator
class DUQClassifier(NetworkClassifier):
    """Classify by a Gaussian kernel to each class's centroid, in one forward pass.

    ``predict_proba`` is the kernels divided by their sum. The ``"kernel"`` measure, one minus
    the largest kernel before that division, is what notices unfamiliar input.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    van Amersfoort, Smith, Teh and Gal, "Uncertainty Estimation Using a Single Deep
    Deterministic Neural Network", 2020.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skuq import DUQClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = DUQClassifier(random_state=0).fit(X[::6], y[::6])
    >>> model.predict_uncertainty(X[:2] * 100).round(3)
    array([1., 1.])
    """

    length_scale: float = parameter(
        default=0.1, kind="float", allowed=[POSITIVE], doc="The kernels' width."
    )
    centroid_size: int = parameter(
        default=64, kind="int", allowed=[COUNT], doc="The dimension of each class's embedding."
    )
    centroid_momentum: float | None = parameter(
        default=None,
        kind="float",
        allowed=[RATE, None],
        doc="Keep each centroid as a running mean of its class, with this momentum (0.9 to "
        "0.999). None learns the centroids by gradient descent, as the study does.",
    )
    gradient_penalty: float = parameter(
        default=0.0,
        kind="float",
        allowed=[NON_NEGATIVE],
        doc="The weight of a two-sided penalty that holds the norm of the kernels' input "
        "gradient near 1.",
    )

    def _make_network(self, backbone: nn.Module, n_features: int) -> Network:
        settings = self.centroid_size, self.length_scale, self.centroid_momentum
        return Network(backbone, KernelHead(n_features, self._n_outputs(), *settings))

    def _make_likelihood(self) -> Loss:
        return KernelLoss(self.gradient_penalty)

    def _measures(self) -> tuple[str, ...]:
        return "kernel", *super()._measures()
