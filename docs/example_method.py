"""A complete method: label smoothing."""

import torch.nn.functional as F
from torch import Tensor

from skuq.base import RATE, Loss, NetworkClassifier, estimator, parameter


class SmoothedCrossEntropy(Loss):
    def __init__(self, smoothing: float) -> None:
        super().__init__()
        self.smoothing = smoothing

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(logits, target, label_smoothing=self.smoothing)


@estimator
class SmoothedClassifier(NetworkClassifier):
    """Train towards labels that are never quite certain.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    smoothing: float = parameter(
        default=0.1, kind="float", allowed=[RATE], doc="The share spread over all classes."
    )

    def _make_likelihood(self) -> Loss:
        return SmoothedCrossEntropy(self.smoothing)
